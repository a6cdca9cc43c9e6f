import { counted } from "../../../common/amounts.ts";
import type { RefusedHookView, SourceView, TriggerView } from "../../../common/api/trigger-views.ts";
import { useChoiceParam, useParam } from "../data/address.ts";
import { type Page, remove } from "../data/api.ts";
import { useGet } from "../data/live.ts";
import { Action } from "../parts/actions.tsx";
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
  const [filter, setFilter] = useChoiceParam("show", FILTERS, "all");
  const [after, setAfter] = useParam("after");
  function show(chosen: keyof typeof FILTERS) {
    setFilter(chosen);
    setAfter("");
  }
  const triggers = useGet<Page<TriggerView>>(
    `/triggers?limit=50${filter === "all" ? "" : `&suspect=${filter}`}${after ? `&after=${encodeURIComponent(after)}` : ""}`,
  );
  const down = useGet<Page<SourceView>>("/sources").value?.items.filter(({ trouble }) => trouble);
  return (
    <View title="Triggers" about="What came in, and what became of it.">
      {down?.map(({ name, trouble }) => (
        <p key={name} class="failure">
          {name} is down: {trouble}
        </p>
      ))}
      <RefusedHooks />
      <Choice label="Show" options={FILTERS} value={filter} set={show} />
      <Loaded from={triggers}>
        {({ items, next }) =>
          items.length === 0 ? (
            <Empty icon="triggers" title={filter === "all" ? "Nothing has come in yet" : "None so far"}>
              {filter === "all"
                ? "Your messages appear here, and so does all that comes from the sources in farhand.toml, such as GitHub, mail and webhooks."
                : "This lists what the rules probably got wrong, judged by what happened next."}
            </Empty>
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
                  <button type="button" onClick={() => setAfter("")}>
                    Newest
                  </button>
                )}
                {next && (
                  <button type="button" onClick={() => setAfter(next)}>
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

function RefusedHooks() {
  const refused = useGet<Page<RefusedHookView>>("/refused-hooks").value?.items ?? [];
  if (refused.length === 0) return null;
  return (
    <section class="stack" aria-label="Refused webhooks">
      <header class="row spread">
        <h2>Refused webhooks</h2>
        <Action kind="quiet small" act={() => remove("/refused-hooks")}>
          Clear
        </Action>
      </header>
      <ul class="list">
        {refused.map(({ source = "An unknown hook", reason, why, count, lastAt }) => (
          <li key={source + reason} class="entry">
            <p class="row spread tight">
              <strong class="clip">{source}</strong>
              <Badge state="denied">{counted(count, "request")}</Badge>
            </p>
            <p>{why}</p>
            <p class="muted">
              The last came <Time at={lastAt} />
            </p>
          </li>
        ))}
      </ul>
    </section>
  );
}
