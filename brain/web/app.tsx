import { useErrorBoundary } from "preact/hooks";
import { useAddress } from "./data/address.ts";
import { messageOf } from "./data/api.ts";
import { useFeed, useLoad } from "./data/live.ts";
import { loadNeeds } from "./data/needs.ts";
import { Empty, Failure, Loaded, type Parent, View } from "./parts/basics.tsx";
import { More, Navigation } from "./parts/navigation.tsx";
import { Approval } from "./views/approval.tsx";
import { Home } from "./views/home.tsx";
import { Machines } from "./views/machines.tsx";
import { Memory } from "./views/memory.tsx";
import { Task, Tasks } from "./views/tasks.tsx";
import { Triggers } from "./views/triggers.tsx";
import { Watchdog } from "./views/watchdog.tsx";

export function App() {
  const { place, id, query, visit } = useAddress();
  const isLost = useFeed();
  const needs = useLoad("needs", loadNeeds);
  const count = needs.value?.count;
  const views: Record<string, () => Parent["children"]> = {
    home: () => <Home needs={needs} />,
    tasks: () => (id ? <Task id={id} /> : <Tasks after={query.get("after")} />),
    machines: () => <Machines approvals={needs.value ? [...needs.value.approvals, ...needs.value.answered] : []} />,
    approvals: () => <Approval id={id} open={needs.value?.approvals ?? []} />,
    trajectory: () => (
      <Later load={() => import("./views/trajectory/trajectory.tsx")}>
        {({ Trajectory }) => <Trajectory id={id} query={query} />}
      </Later>
    ),
    triggers: () => <Triggers />,
    usage: () => <Later load={() => import("./views/usage/usage.tsx")}>{({ Usage }) => <Usage />}</Later>,
    watchdog: () => <Watchdog />,
    memory: () => <Memory />,
    settings: () => <Later load={() => import("./views/settings.tsx")}>{({ Settings }) => <Settings />}</Later>,
    more: () => <More />,
  };
  return (
    <div class="app">
      <Navigation place={place} count={count} />
      <main>
        <div role="status">{isLost && <p class="banner">The connection to the brain is lost. Reconnecting…</p>}</div>
        <p class="unseen" aria-live="polite">
          {count ? `Needs you: ${count}` : ""}
        </p>
        <Guard key={visit}>
          {Object.hasOwn(views, place) ? (
            views[place]?.()
          ) : (
            <View title="Not found">
              <Empty icon="search" title="There is no such view">
                <a href="#/">Go to Home</a>
              </Empty>
            </View>
          )}
        </Guard>
      </main>
    </div>
  );
}

/** Loads a view's code on demand, for views that aren't part of the first page load. */
function Later<Module>({ load, children }: { load(): Promise<Module>; children(module: Module): Parent["children"] }) {
  const { value, error } = useLoad("code", load, false);
  if (error) throw new Error("Its code couldn't be loaded. The brain may be away, or may have been upgraded.");
  return <Loaded from={{ value }}>{children}</Loaded>;
}

function Guard({ children }: Parent) {
  const [error] = useErrorBoundary();
  if (!error) return <>{children}</>;
  return (
    <View
      title="This view failed"
      actions={
        <button type="button" onClick={() => location.reload()}>
          Reload
        </button>
      }
    >
      <Failure text={messageOf(error)} />
    </View>
  );
}
