import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import { get, post } from "./data/api.ts";
import { useFeed, useLoad } from "./data/live.ts";
import { loadNeeds } from "./data/needs.ts";
import { Action } from "./parts/actions.tsx";
import { Empty, Failure, Loaded, type Parent, View } from "./parts/basics.tsx";
import { Home } from "./views/home.tsx";
import { Machines } from "./views/machines.tsx";
import { Memory } from "./views/memory.tsx";
import { Task, Tasks } from "./views/tasks.tsx";
import { Triggers } from "./views/triggers.tsx";
import { Watchdog } from "./views/watchdog.tsx";

const PLACES = ["Home", "Tasks", "Machines", "Trajectory", "Triggers", "Usage", "Watchdog", "Memory", "Settings"];

function useAddress() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  const [, place = "home", id, query] = /^#\/(\w+)(?:\/(\w+))?(?:\?(.*))?$/.exec(hash) ?? [];
  return { place, id, query: new URLSearchParams(query) };
}

export function App() {
  const { place, id, query } = useAddress();
  const isLost = useFeed();
  const needs = useLoad("needs", loadNeeds);
  const count = needs.value?.count;
  const views: Record<string, () => Parent["children"]> = {
    home: () => <Home needs={needs} />,
    tasks: () => (id ? <Task id={id} /> : <Tasks after={query.get("after")} />),
    machines: () => <Machines approvals={needs.value?.approvals ?? []} />,
    trajectory: () => (
      <Later load={() => import("./views/trajectory/trajectory.tsx")}>
        {({ Trajectory }) => <Trajectory id={id} query={query} />}
      </Later>
    ),
    triggers: () => <Triggers />,
    usage: () => <Later load={() => import("./views/usage.tsx")}>{({ Usage }) => <Usage />}</Later>,
    watchdog: () => <Watchdog />,
    memory: () => <Memory />,
    settings: () => <Later load={() => import("./views/settings.tsx")}>{({ Settings }) => <Settings />}</Later>,
  };
  // Signing out cuts this very request, so only the next one tells whether it worked. A 401 leaves the app.
  async function signOut() {
    await post("/sign-out").catch(() => {});
    await get("/model");
    throw new Error("You are still signed in.");
  }
  return (
    <div class="app">
      <nav aria-label="Views">
        <span class="brand">Farhand</span>
        {PLACES.map((name) => (
          <a
            key={name}
            href={name === "Home" ? "#/" : `#/${name.toLowerCase()}`}
            aria-current={name.toLowerCase() === place ? "page" : undefined}
          >
            {name}
            {name === "Home" && Boolean(count) && (
              <span class="count">
                {count}
                <span class="unseen"> need you</span>
              </span>
            )}
          </a>
        ))}
        <Action act={signOut}>Sign out</Action>
      </nav>
      <main>
        <div role="status">{isLost && <p class="banner">The connection to the brain is lost. Reconnecting…</p>}</div>
        <p class="unseen" aria-live="polite">
          {count ? `Needs you: ${count}` : ""}
        </p>
        <Guard key={`${place} ${id} ${query}`}>
          {Object.hasOwn(views, place) ? (
            views[place]?.()
          ) : (
            <View title="Not found">
              <Empty>There is no such view.</Empty>
            </View>
          )}
        </Guard>
      </main>
    </div>
  );
}

/** For a view whose code isn't part of the first load. */
function Later<Module>({ load, children }: { load(): Promise<Module>; children(module: Module): Parent["children"] }) {
  const { value, error } = useLoad("code", load, false);
  if (error) throw new Error("It couldn't be loaded.");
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
      <Failure text={String(error)} />
    </View>
  );
}
