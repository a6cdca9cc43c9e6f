import { useEffect, useRef, useState } from "preact/hooks";
import type { ModelView } from "../../../common/api/dashboard-views.ts";
import type { MachineView } from "../../../common/api/views.ts";
import type { Page } from "../data/api.ts";
import { type Resource, useGet } from "../data/live.ts";
import type { Needs } from "../data/needs.ts";
import { Action } from "../parts/actions.tsx";
import { ApprovalCard } from "../parts/approval-card.tsx";
import { Choice, Empty, Failure, Loaded, Section } from "../parts/basics.tsx";
import { Card, HeldCard, IncidentCard, ProposalCard, ResultCard, TaskList } from "../parts/cards.tsx";
import { useFollowEnd } from "../parts/chat/follow-end.ts";
import { MessageBox } from "../parts/chat/message-box.tsx";
import { Messages } from "../parts/chat/messages.tsx";
import { useThread } from "../parts/chat/thread.ts";
import { ChooseModel, PairMachine, useFirstChoice } from "../parts/setup.tsx";

export function Home({ needs }: { needs: Resource<Needs> }) {
  const [pane, setPane] = useState<"talk" | "needs">("talk");
  const count = needs.value?.count;
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), []);
  useEffect(() => {
    document.title = count ? `(${count}) Farhand` : "Farhand";
  }, [count]);
  return (
    <div class={`home shows-${pane}`}>
      <h1 class="unseen" ref={heading} tabIndex={-1}>
        Home
      </h1>
      <Choice
        label="Pane"
        value={pane}
        set={setPane}
        options={{ talk: "Conversation", needs: `Needs you${count ? ` (${count})` : ""}` }}
      />
      <Conversation />
      <div class="side">
        <Loaded from={needs}>{(value) => <Waiting needs={value} />}</Loaded>
      </div>
    </div>
  );
}

function Conversation() {
  const { thread, wantEarlier } = useThread();
  const { box, isAway, toEnd } = useFollowEnd(thread.value?.messages[0]?.position);
  const model = useGet<ModelView>("/model").value;
  const { choose, warning } = useFirstChoice();
  const machines = useGet<Page<MachineView>>("/machines").value;
  return (
    <section class="talk" aria-label="Conversation">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <div class="scroller" tabIndex={0} ref={box}>
        <div class="stack">
          <Loaded from={thread}>
            {({ messages, hasEarlier }) => (
              <>
                {hasEarlier && (
                  <div class="row earlier">
                    <Action act={wantEarlier}>Show earlier messages</Action>
                  </div>
                )}
                {messages.length === 0 && (
                  <div class="welcome">
                    <h2>What shall we get done?</h2>
                    <p class="muted">
                      Ask for anything on your machines, such as “run the tests in shop and fix what fails”.
                    </p>
                  </div>
                )}
                <Messages messages={messages} />
              </>
            )}
          </Loaded>
          {model?.configured === false && (
            <Card label="Getting started">
              <h2>Choose a model</h2>
              <ChooseModel choose={choose} />
            </Card>
          )}
          <Failure text={warning} />
          {model?.configured && machines?.items.length === 0 && (
            <Card label="Getting started">
              <h2>Pair a machine</h2>
              <p>Farhand works on your own computers, in a sandbox.</p>
              <PairMachine />
            </Card>
          )}
        </div>
      </div>
      {isAway && (
        <div class="back-to-end">
          <button type="button" class="to-end small" onClick={toEnd}>
            Jump to the latest
          </button>
        </div>
      )}
      {model?.configured !== false && <MessageBox onSend={toEnd} />}
    </section>
  );
}

function Waiting({
  needs: { count, approvals, answered, held, results, incidents, proposals, notes, running },
}: {
  needs: Needs;
}) {
  return (
    <>
      <Section title="Needs you">
        {count === 0 && <Empty>Nothing right now.</Empty>}
        {approvals.map((approval) => (
          <ApprovalCard key={approval.id} approval={approval} />
        ))}
        {held.map((task) => (
          <HeldCard key={task.id} task={task} />
        ))}
        {results.map((task) => (
          <ResultCard key={task.id} task={task} />
        ))}
        {incidents.map((incident) => (
          <IncidentCard key={incident.id} incident={incident} />
        ))}
        {proposals.map((proposal) => (
          <ProposalCard key={proposal.id} proposal={proposal} />
        ))}
        {notes.map(({ id, text }) => (
          <Card key={id} label="A note to review">
            <a href="#/memory">{text}</a>
          </Card>
        ))}
      </Section>
      <Section title="Running">
        {answered.map((approval) => (
          <ApprovalCard key={approval.id} approval={approval} />
        ))}
        {running.length > 0 ? <TaskList tasks={running} /> : <Empty>No task is running.</Empty>}
      </Section>
    </>
  );
}
