/** The commands that can be typed in the editor. With no ID, they mean a task of this conversation and of no other. */
import type { AvailableCommand } from "@agentclientprotocol/sdk";
import type { Farhand } from "../../../clients/typescript/farhand.ts";
import type { PluginView } from "../../../common/api/plugin-views.ts";
import type { TaskView } from "../../../common/api/views.ts";
import { quoted } from "../../../common/literal.ts";
import { Problem } from "../../../common/problem.ts";
import { resolveId } from "../client/resolve-id.ts";
import type { TaskWatch } from "./task-watch.ts";

interface Context {
  farhand: Farhand;
  watch: TaskWatch;
  /** Those of this conversation, newest first. */
  tasks: TaskView[];
  signal: AbortSignal;
}

interface Command {
  description: string;
  fits(task: TaskView): boolean;
  /** Gives what to tell the user. */
  run(context: Context, task: TaskView, markers: boolean): Promise<string | undefined>;
}

const awaitsReview = ({ changes }: TaskView) => changes?.review === "pending";

const verdict = (name: "accept" | "apply" | "undo" | "discard", description: string, fits = awaitsReview): Command => ({
  description,
  fits,
  async run({ farhand, watch, signal }, { id }, markers) {
    // Only the changes that were shown are taken.
    const reviewed = name === "accept" || name === "apply" ? watch.reviewedVersion(id) : undefined;
    const { changes } = await farhand.tasks[name](id, { reviewed, markers, signal });
    return changes?.outcome ?? `${id} has no changes.`;
  },
});

const COMMANDS = new Map<string, Command>(
  Object.entries({
    diff: {
      description: "Show what a task has changed.",
      fits: (task) => !task.endedAt || awaitsReview(task),
      run: ({ watch }, task) => watch.showChanges(task).then(() => undefined),
    },
    accept: verdict("accept", "Bring a task's changes into your files, with its commits."),
    apply: verdict("apply", "Bring them in uncommitted."),
    undo: verdict("undo", "Take them out again.", ({ changes }) => changes?.undoable === true),
    discard: verdict("discard", "Give them up."),
    resolve: {
      description: "Have a task resolve its conflicts with your files.",
      fits: awaitsReview,
      async run({ farhand, signal }, { id, title }) {
        await farhand.tasks.resolve(id, { signal });
        return `${quoted(title)} is resolving its conflicts. You are told when it can be accepted.`;
      },
    },
    stop: {
      description: "Cancel a task.",
      fits: ({ endedAt }) => !endedAt,
      run: async ({ farhand }, { id }) => lineFor(await farhand.tasks.stop(id)),
    },
  } satisfies Record<string, Command>),
);

const lineFor = (task: TaskView) =>
  `- \`${task.id}\` ${quoted(task.title)}: ${task.state.replace("_", " for the ")}${awaitsReview(task) ? ", awaits your review" : ""}`;

/** A plugin's commands and skills are offered too. They go to the agent as messages. */
export async function availableCommands({ api }: Farhand): Promise<AvailableCommand[]> {
  const plugins = await api.list<PluginView>("/v1/plugins").catch(() => []);
  const added = plugins.flatMap(({ state, commands, skills }) =>
    state === "installed" ? [...commands, ...skills] : [],
  );
  return [
    { name: "tasks", description: "List the tasks of this conversation." },
    ...[...COMMANDS].map(([name, { description }]) => ({
      name,
      description,
      input: { hint: "task ID, if several fit" },
    })),
    ...added.filter(({ name }) => !commandIn(`/${name}`)).map((part) => ({ ...part, input: { hint: "details" } })),
  ];
}

/** Undefined if the text is a message, as "/tmp is full" is. */
export function commandIn(text: string): ((context: Context) => Promise<string | undefined>) | undefined {
  const [first = "", ...words] = text.trim().split(/\s+/);
  if (first === "/tasks")
    return async ({ tasks }) => tasks.map(lineFor).join("\n") || "This conversation has no tasks.";
  const command = first.startsWith("/") ? COMMANDS.get(first.slice(1)) : undefined;
  if (!command) return undefined;
  return async (context) => {
    const { farhand, tasks } = context;
    const [given, ...rest] = words.filter((word) => word !== "--markers");
    if (rest.length > 0) throw new Problem(`${first} takes one task ID. Nothing was done.`);
    const fitting = given
      ? [await farhand.tasks.get(await resolveId(farhand.api, "task", given))]
      : tasks.filter(command.fits);
    const [task, other] = fitting;
    if (!task) throw new Problem(`No task of this conversation fits \`${first}\`. \`/tasks\` lists them.`);
    if (other)
      throw new Problem(`Several tasks fit. Name one, as in \`${first} ${task.id}\`.`, fitting.map(lineFor).join("\n"));
    return command.run(context, task, words.includes("--markers"));
  };
}
