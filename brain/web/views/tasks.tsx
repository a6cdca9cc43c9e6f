import type { TaskView } from "../../../common/api/views.ts";
import { get, type Page } from "../data/api.ts";
import { useLoad } from "../data/live.ts";
import { Empty, Loaded, Section, View } from "../parts/basics.tsx";
import { TaskList } from "../parts/cards.tsx";

const needsOwner = ({ state, changes }: TaskView) =>
  state === "waiting_user" || state === "paused" || changes?.review === "pending";

/** Loads a page of tasks. The first page also has those that are open or await review, however old they are. */
async function loadTasks(after: string | null) {
  const list = (query: string) => get<Page<TaskView>>(`/tasks?${query}`);
  const [page, ...current] = await Promise.all([
    list(`limit=50${after ? `&after=${encodeURIComponent(after)}` : ""}`),
    ...(after ? [] : [list("open=true&limit=100"), list("review=true&limit=100")]),
  ]);
  const tasks = new Map([page, ...current].flatMap(({ items }) => items).map((task) => [task.id, task]));
  return { tasks: [...tasks.values()], next: page.next };
}

/** Loads the task page's code on demand. */
export function Task({ id }: { id: string }) {
  const { value, error } = useLoad("code", () => import("./task/task.tsx"), false);
  if (error) throw new Error("It couldn't be loaded.");
  return <Loaded from={value ? { value } : {}}>{({ TaskPage }) => <TaskPage id={id} />}</Loaded>;
}

export function Tasks({ after }: { after: string | null }) {
  return (
    <View title="Tasks">
      <Loaded from={useLoad(after ?? "", () => loadTasks(after))}>
        {({ tasks, next }) => {
          const groups = {
            "Needs you": tasks.filter(needsOwner),
            "In progress": tasks.filter((task) => !task.endedAt && !needsOwner(task)),
            Ended: tasks.filter((task) => task.endedAt && !needsOwner(task)),
          };
          return (
            <>
              {tasks.length === 0 && (
                <Empty icon="tasks" title="No tasks yet">
                  Ask for something on <a href="#/">Home</a>.
                </Empty>
              )}
              {Object.entries(groups).map(
                ([title, some]) =>
                  some.length > 0 && (
                    <Section key={title} title={title}>
                      <TaskList tasks={some} />
                    </Section>
                  ),
              )}
              {next && <a href={`#/tasks?after=${next}`}>Older tasks</a>}
            </>
          );
        }}
      </Loaded>
    </View>
  );
}
