import { counted } from "../../../../common/amounts.ts";
import type { SessionView } from "../../../../common/api/session-views.ts";
import type { Page } from "../../data/api.ts";
import { useGet } from "../../data/live.ts";
import { Badge, Empty, Loaded, Time, View } from "../../parts/basics.tsx";
import { Timeline } from "./timeline.tsx";

const LISTED = 100;

const nameOf = ({ id, role, title, fork }: SessionView) =>
  title ??
  (fork ? `A trial of step ${fork.step}` : role === "router" ? "Router" : role === "watchdog" ? "Watchdog" : id);

/** Lists sessions. The Router's is loaded separately: it is the oldest, so it is the first to drop off the page. */
function useSessions() {
  const { value: router, error: routerError } = useGet<SessionView>("/sessions/router");
  const { value, error } = useGet<Page<SessionView>>(`/sessions?limit=${LISTED}`);
  return {
    error: error ?? routerError,
    value: router && value && [router, ...value.items.filter(({ id }) => id !== router.id)],
  };
}

export function Trajectory({ id, query }: { id: string | undefined; query: URLSearchParams }) {
  const sessions = useSessions();
  if (id) return <Runs id={id} other={query.get("beside")} sessions={sessions.value ?? []} />;
  return (
    <View title="Trajectory" about="Everything that a model saw and did. Older tasks lead here from their own pages.">
      <Loaded from={sessions}>
        {(items) => (
          <ul class="list">
            {items.map((session) => (
              <li key={session.id}>
                <a class="entry" href={`#/trajectory/${session.id}`}>
                  <span class="row spread tight">
                    <strong class="clip">{nameOf(session)}</strong>
                    <Badge state={session.state} />
                  </span>
                  <span class="muted">
                    {counted(session.lastSeq, "event")}
                    {session.createdAt && (
                      <>
                        {" "}
                        · <Time at={session.createdAt} />
                      </>
                    )}
                  </span>
                </a>
              </li>
            ))}
          </ul>
        )}
      </Loaded>
    </View>
  );
}

function Runs({ id, other, sessions }: { id: string; other: string | null; sessions: SessionView[] }) {
  const compare = (
    <select
      aria-label="Compare with"
      value={other ?? ""}
      onChange={({ currentTarget: { value } }) => location.assign(`#/trajectory/${id}${value && `?beside=${value}`}`)}
    >
      <option value="">Compare with…</option>
      {sessions.map(
        (session) =>
          session.id !== id && (
            <option key={session.id} value={session.id}>
              {nameOf(session)}
            </option>
          ),
      )}
    </select>
  );
  return (
    <View title="Trajectory" actions={compare}>
      <div class={other ? "runs pair" : "runs"}>
        <Run id={id} prefix="" />
        {other && other !== id && <Run key={other} id={other} prefix="beside-" />}
      </div>
    </View>
  );
}

function Run({ id, prefix }: { id: string; prefix: string }) {
  return (
    <Loaded from={useGet<SessionView>(`/sessions/${encodeURIComponent(id)}`)}>
      {(session) => (
        <div class="run">
          <h2>{session.title ? <a href={`#/tasks/${id}`}>{session.title}</a> : nameOf(session)}</h2>
          {session.lastSeq > session.prunedSeq ? (
            <Timeline session={session} prefix={prefix} />
          ) : (
            <Empty>{session.lastSeq ? "Its log is past retention." : "Nothing has happened yet."}</Empty>
          )}
        </div>
      )}
    </Loaded>
  );
}
