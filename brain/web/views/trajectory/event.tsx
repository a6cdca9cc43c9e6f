import { useEffect, useRef } from "preact/hooks";
import type { RequestView, SessionView } from "../../../../common/api/session-views.ts";
import { visibleText } from "../../../../common/visible.ts";
import type { Block, ModelRequest } from "../../../models/model.ts";
import type { Event } from "../../../sessions/events.ts";
import { type Page, post } from "../../data/api.ts";
import { useGet } from "../../data/live.ts";
import { Field, Form } from "../../parts/actions.tsx";
import { Code, Empty, Fold, Loaded } from "../../parts/basics.tsx";

type Shown = (Event | { kind: "damaged"; text: string }) & { seq: number };

/** A program reads better as code than as a JSON string. */
function argumentsOf({ name, arguments: json }: Extract<Block, { type: "call" }>): string {
  try {
    const { code } = JSON.parse(json);
    return name === "run" && typeof code === "string" ? `\n${code}` : json;
  } catch {
    return json;
  }
}

const wordsIn = (blocks: Block[]) =>
  blocks
    .map((block) =>
      block.type === "call"
        ? `${block.name} ${argumentsOf(block)}`
        : block.type === "reasoning"
          ? `(Thinking) ${block.text}`
          : block.text,
    )
    .join("\n\n");

function textOf(event: Shown): string {
  if (event.kind === "reply") return wordsIn(event.blocks);
  if (event.kind === "summary") return event.flaw ?? wordsIn(event.answer?.blocks ?? []);
  return event.kind === "setup" ? event.prompt : event.text;
}

export function EventDetail({ session, seq }: { session: SessionView; seq: number }) {
  const card = useRef<HTMLElement>(null);
  const loading = useGet<Page<Shown>>(`/sessions/${session.id}/events?after=${seq - 1}&limit=1`, false);
  // On a phone this card is below the list, so scroll it into view.
  useEffect(() => {
    if (loading.value && matchMedia("(max-width: 860px)").matches) card.current?.scrollIntoView({ block: "nearest" });
  }, [loading.value]);
  return (
    <article ref={card} class="card stack">
      <h3>Event {seq}</h3>
      <Loaded from={loading}>
        {({ items: [event] }) => {
          if (event?.seq !== seq) return <Empty>The log doesn't have it.</Empty>;
          const answer = event.kind === "reply" ? event : event.kind === "summary" ? event.answer : undefined;
          const count = (tokens: number | null) => tokens?.toLocaleString("en") ?? "unknown";
          const hasRequest =
            event.kind === "reply" || event.kind === "summary" || (event.kind === "failure" && event.request);
          return (
            <>
              {answer && (
                <p class="muted">
                  {answer.model} · {count(answer.usage.input)} tokens in, {count(answer.usage.cached)} of them cached ·{" "}
                  {count(answer.usage.output)} out
                </p>
              )}
              {"program" in event && (
                <p class="muted">
                  {event.kind === "call" ? "Call" : event.isError ? "Error from call" : "Result of call"} {event.number}{" "}
                  of {event.program}. The model saw only the program's result.
                </p>
              )}
              <Code>{visibleText(textOf(event)) || "(Nothing.)"}</Code>
              {hasRequest && (
                <Fold title="The exact request">
                  <Request path={`/sessions/${session.id}/request?step=${seq}`} />
                </Fold>
              )}
              {event.kind === "reply" && (
                <Fold title="Fork from here">
                  <Fork session={session} step={seq} />
                </Fold>
              )}
            </>
          );
        }}
      </Loaded>
    </article>
  );
}

function Request({ path }: { path: string }) {
  return (
    <Loaded from={useGet<Omit<RequestView, "request"> & { request: ModelRequest }>(path, false)}>
      {({ request: { prompt, tools, messages }, matches }) => (
        <>
          <p class={matches ? "muted" : "failure"}>
            {matches
              ? "Rebuilt from the log. It matches the hash of what was sent."
              : "This doesn't match the hash of what was sent."}
          </p>
          <Fold title="Prompt">
            <Code>{prompt}</Code>
          </Fold>
          <Fold title={`${tools.length} tools`}>
            <Code>{JSON.stringify(tools, null, 2)}</Code>
          </Fold>
          {messages.map((message, index) => (
            <div key={index}>
              <p class="eyebrow">{message.role}</p>
              <Code>{visibleText(message.role === "assistant" ? wordsIn(message.blocks) : message.text)}</Code>
            </div>
          ))}
        </>
      )}
    </Loaded>
  );
}

function Fork({ session: { id, title }, step }: { session: SessionView; step: number }) {
  async function fork({ runs, ...fields }: Record<string, string>) {
    const made = await post<SessionView>(`/sessions/${id}/fork`, { ...fields, step, trial: !runs });
    location.assign(`#/trajectory/${id}?event=${step}&beside=${made.id}`);
  }
  return (
    <Form verb="Fork" act={fork}>
      <Field label="Another instruction, if any" name="instruction" />
      <Field label="Another model, if any" name="model" />
      {title && (
        <label class="check">
          <input type="checkbox" name="runs" /> Go on as a new task, which runs commands
        </label>
      )}
    </Form>
  );
}
