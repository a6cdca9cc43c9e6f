import { useEffect, useState } from "preact/hooks";
import type { IncidentView, ProposalView, QuestionView } from "../../../common/api/watchdog-views.ts";
import { type Page, post } from "../data/api.ts";
import { refresh, useGet } from "../data/live.ts";
import { Composer } from "../parts/actions.tsx";
import { Badge, Empty, Failure, Loaded, Section, View } from "../parts/basics.tsx";
import { Card, IncidentCard, ProposalCard } from "../parts/cards.tsx";

const POLL_MS = 1000;
const CITATION = /\b((?:router|watchdog|router_\w+|task_\w+|trial_\w+)#\d+)/;

export function Watchdog() {
  const status = useGet<QuestionView["watchdog"]>("/watchdog").value;
  const [asked, setAsked] = useState<string>();
  return (
    <View
      title="Watchdog"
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
      <div aria-live="polite">{asked && <Answer id={asked} />}</div>
      <Section title="Incidents">
        <Loaded from={useGet<Page<IncidentView>>("/incidents?limit=50")}>
          {({ items }) =>
            items.length > 0 ? (
              items.map((incident) => <IncidentCard key={incident.id} incident={incident} />)
            ) : (
              <Empty>There has been none.</Empty>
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
              <Empty>None. Ask it to change a prompt or a rule.</Empty>
            )
          }
        </Loaded>
      </Section>
    </View>
  );
}

function Answer({ id }: { id: string }) {
  const question = useGet<QuestionView>(`/watchdog/questions/${id}`);
  const isDue = question.value?.answer === undefined && question.value?.watchdog.running;
  useEffect(() => {
    const polling = isDue ? setInterval(() => document.hidden || refresh(), POLL_MS) : undefined;
    return () => clearInterval(polling);
  }, [isDue]);
  const linked = (text: string) =>
    text.split(CITATION).map((part, index) =>
      index % 2 ? (
        <a key={index} href={`#/trajectory/${part.replace("#", "?event=")}`}>
          {part}
        </a>
      ) : (
        part
      ),
    );
  return (
    <Loaded from={question}>
      {({ text, answer, watchdog }) => (
        <Card label="You asked">
          <h2>{text}</h2>
          {answer ? (
            <p class="plain">{linked(answer)}</p>
          ) : watchdog.running ? (
            <p class="muted loading">Reading the logs…</p>
          ) : (
            <Failure text="The Watchdog has gone silent." />
          )}
        </Card>
      )}
    </Loaded>
  );
}
