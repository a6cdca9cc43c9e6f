import { useEffect } from "preact/hooks";
import type { IncidentView, ProposalView, QuestionView } from "../../../common/api/watchdog-views.ts";
import { type Page, post } from "../data/api.ts";
import { useKept } from "../data/kept.ts";
import { refresh, useGet } from "../data/live.ts";
import { Composer } from "../parts/actions.tsx";
import { Badge, Empty, Failure, Loaded, Section, View } from "../parts/basics.tsx";
import { IncidentCard, ProposalCard } from "../parts/cards.tsx";
import { Markdown } from "../parts/markdown.tsx";

const POLL_MS = 1000;

export function Watchdog() {
  const status = useGet<QuestionView["watchdog"]>("/watchdog").value;
  const [asked, setAsked] = useKept("watchdog question", "");
  return (
    <View
      title="Watchdog"
      about="It checks that Farhand is alive and getting somewhere, and answers from the logs."
      actions={
        status && (
          <Badge state={status.running ? "online" : "paused"}>{status.running ? "looking" : "not running"}</Badge>
        )
      }
    >
      <Composer
        draft="watchdog"
        label="Ask why something happened"
        verb="Ask"
        send={(text) => post<QuestionView>("/watchdog/questions", { text }).then(({ id }) => setAsked(id))}
      />
      <div class="announced" aria-live="polite">
        {asked && <Answer id={asked} dismiss={() => setAsked("")} />}
      </div>
      <Section title="Incidents">
        <Loaded from={useGet<Page<IncidentView>>("/incidents?limit=50")}>
          {({ items }) =>
            items.length > 0 ? (
              items.map((incident) => <IncidentCard key={incident.id} incident={incident} />)
            ) : (
              <Empty>Nothing has gone wrong. A stuck task, a silent brain or a full disk would appear here.</Empty>
            )
          }
        </Loaded>
      </Section>
      <Section title="Proposals">
        <Loaded from={useGet<Page<ProposalView>>("/proposals?limit=50")}>
          {({ items }) =>
            items.length > 0 ? (
              items.map((proposal) => <ProposalCard key={proposal.id} proposal={proposal} />)
            ) : (
              <Empty>None yet. Ask it to change a prompt or a rule, and its proposal waits here for you.</Empty>
            )
          }
        </Loaded>
      </Section>
    </View>
  );
}

function Answer({ id, dismiss }: { id: string; dismiss(): void }) {
  const question = useGet<QuestionView>(`/watchdog/questions/${id}`);
  const isDue = question.value?.answer === undefined && question.value?.watchdog.running;
  useEffect(() => {
    const polling = isDue ? setInterval(() => document.hidden || refresh(), POLL_MS) : undefined;
    return () => clearInterval(polling);
  }, [isDue]);
  return (
    <article class="card stack">
      <header class="row spread">
        <p class="eyebrow">You asked</p>
        <button type="button" class="quiet small" onClick={dismiss}>
          Dismiss
        </button>
      </header>
      <Loaded from={question}>
        {({ text, answer, watchdog }) => (
          <>
            <h2>{text}</h2>
            {answer ? (
              <Markdown text={answer} />
            ) : watchdog.running ? (
              <p class="muted loading">Reading the logs…</p>
            ) : (
              <Failure text="The Watchdog has gone silent." />
            )}
          </>
        )}
      </Loaded>
    </article>
  );
}
