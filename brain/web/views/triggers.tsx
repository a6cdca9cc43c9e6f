import { useState } from "preact/hooks";
import type { SourceView, TriggerView } from "../../../common/api/trigger-views.ts";
import type { Page } from "../data/api.ts";
import { useGet } from "../data/live.ts";
import { Badge, Choice, Empty, Loaded, Time, View } from "../parts/basics.tsx";

const FILTERS = { all: "All", false: "Woke it for nothing", missed: "Perhaps missed" };
const OUTCOMES = {
  ignored: "ignored",
  held: "awaits its batch",
  waiting: "with the Router",
  passed: "passed to a Worker",
  task: "led to a task",
  replied: "answered",
  dropped: "left alone",
};
const SHOWN_LENGTH = 400;

export function Triggers() {
  const [{ filter, after }, setPlace] = useState<{ filter: keyof typeof FILTERS; after?: string }>({ filter: "all" });
  const triggers = useGet<Page<TriggerView>>(
    `/triggers?limit=50${filter === "all" ? "" : `&suspect=${filter}`}${after ? `&after=${after}` : ""}`,
  );
  const down = useGet<Page<SourceView>>("/sources").value?.items.filter(({ trouble }) => trouble);
  return (
    <View
      title="Triggers"
      actions={<Choice label="Show" options={FILTERS} value={filter} set={(filter) => setPlace({ filter })} />}
    >
      {down?.map(({ name, trouble }) => (
        <p key={name} class="failure">
          {name} is down: {trouble}
        </p>
      ))}
      <Loaded from={triggers}>
        {({ items, next }) =>
          items.length === 0 ? (
            <Empty>{filter === "all" ? "Nothing has come in yet." : "None so far."}</Empty>
          ) : (
            <>
              <ul class="list">
                {items.map(({ id, sender, thread, receivedAt, outcome, text, why }) => (
                  <li key={id} class="entry">
                    <p class="row spread tight">
                      <span class="clip">
                        <strong>{sender}</strong> <span class="muted">in {thread}</span>
                      </span>
                      <Badge state={outcome}>{OUTCOMES[outcome]}</Badge>
                    </p>
                    <p>
                      {text.slice(0, SHOWN_LENGTH)}
                      {text.length > SHOWN_LENGTH && "…"}
                    </p>
                    <p class="muted">
                      <Time at={receivedAt} /> · {why}
                    </p>
                  </li>
                ))}
              </ul>
              <div class="row">
                {after && (
                  <button type="button" onClick={() => setPlace({ filter })}>
                    Newest
                  </button>
                )}
                {next && (
                  <button type="button" onClick={() => setPlace({ filter, after: next })}>
                    Older
                  </button>
                )}
              </div>
            </>
          )
        }
      </Loaded>
    </View>
  );
}
