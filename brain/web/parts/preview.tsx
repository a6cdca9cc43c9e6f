import { useEffect, useState } from "preact/hooks";
import type { PortsView } from "../../../common/api/port-views.ts";
import type { TaskView } from "../../../common/api/views.ts";
import { get, post } from "../data/api.ts";
import { useLoad } from "../data/live.ts";
import { Action } from "./actions.tsx";

/** How often to poll for ports. The feed doesn't say when a command opens one. */
const LOOK_MS = 2000;

/** Asks at most every two seconds, and only while the page is in view and the task may have a server. */
function usePorts({ id, endedAt }: TaskView): PortsView | undefined {
  const [looks, setLooks] = useState(0);
  const [ports, setPorts] = useState<PortsView & { id: string }>();
  const { value, error } = useLoad(`${id} ${endedAt} ${looks}`, () => get<PortsView>(`/tasks/${id}/ports`), false);
  useEffect(() => {
    if (value) setPorts({ ...value, id });
    const isOver = value && endedAt && !value.servesUntil && value.items.length === 0;
    if (!(value || error) || isOver) return;
    const timer = setInterval(() => document.hidden || setLooks((count) => count + 1), LOOK_MS);
    return () => clearInterval(timer);
  }, [value, error]);
  return ports?.id === id ? ports : undefined;
}

/** Shows nothing unless the task listens on a port, or has left a server running. */
export function Previews({ task }: { task: TaskView }) {
  const { items = [], problem, canPreview, servesUntil } = usePorts(task) ?? {};
  if (items.length === 0 && !servesUntil) return null;
  const reachable = items.filter(({ refusal }) => !refusal);
  const notes = new Set([problem, ...items.map(({ refusal }) => refusal)].filter(Boolean));
  const until = servesUntil && new Date(servesUntil);
  return (
    <section class="card stack" aria-label="Previews">
      <div class="row">
        {canPreview &&
          reachable.map(({ port }) => (
            <a
              key={port}
              class="button"
              href={`/v1/tasks/${task.id}/ports/${port}/preview`}
              target="_blank"
              rel="noopener noreferrer"
            >
              Preview port {port} <span aria-hidden="true">↗</span>
            </a>
          ))}
        {until && <Action act={() => post(`/tasks/${task.id}/stop`)}>Stop the server</Action>}
      </div>
      {until && (
        <p class="muted">
          The server runs until{" "}
          <time dateTime={servesUntil}>
            {until.toLocaleString([], { weekday: "short", hour: "numeric", minute: "2-digit" })}
          </time>
          {task.changes ? ", or until your verdict." : "."}
          {task.place?.kind !== "clone" && !task.changes && " Any changes can be reviewed once it has stopped."}
        </p>
      )}
      {!canPreview && reachable[0] && (
        <p class="muted">
          It listens on port {reachable.map(({ port }) => port).join(", ")}. To preview it from this address, set{" "}
          <code>FARHAND_PREVIEW_URL</code> for the brain. On a computer, you can run{" "}
          <code>
            farhand forward {task.id} {reachable[0].port}
          </code>
          .
        </p>
      )}
      {[...notes].map((note) => (
        <p key={note} class="muted">
          {note}
        </p>
      ))}
    </section>
  );
}
