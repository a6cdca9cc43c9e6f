import { once } from "node:events";
import { type Client, withQuery } from "../../../clients/typescript/client.ts";
import type {
  EventView,
  FoundEventView,
  ReplayView,
  RequestView,
  SessionView,
} from "../../../common/api/session-views.ts";
import type { Page } from "../../../common/api/views.ts";
import { printListing } from "../../../common/command-line.ts";
import { Problem } from "../../../common/problem.ts";
import { visibleText } from "../../../common/visible.ts";
import { Event, wordsOf } from "../../sessions/events.ts";
import { findBrain } from "../client/connect.ts";
import { resolveFilter, resolveId } from "../client/resolve-id.ts";

const SHOWN_LENGTH = 600;
const PROGRAM_LINE_LENGTH = 120;
/** For the routes that answer only once a model has. */
export const MODEL_WAIT = { wait: "900" };

export const sessionPath = (id: string, part = "") => `/v1/sessions/${encodeURIComponent(id)}${part}`;

export async function list({ json, limit }: { json?: boolean; limit: string }): Promise<void> {
  printListing(await findBrain().list<SessionView>(withQuery("/v1/sessions", { limit })), {
    json,
    empty: "",
    columns: {
      ID: ({ id }) => id,
      ROLE: ({ role }) => role,
      STATE: ({ state }) => state,
      EVENTS: ({ lastSeq, prunedSeq }) => `${lastSeq}${prunedSeq > 0 ? ` (${prunedSeq} pruned)` : ""}`,
      ABOUT: ({ title, fork }) => [title, fork && `from step ${fork.step} of ${fork.of}`].filter(Boolean).join(", "),
    },
  });
}

async function* eventsOf(client: Client, id: string, from: number): AsyncGenerator<EventView> {
  for (let after: string | undefined = String(from); after !== undefined; ) {
    const page: Page<EventView> = await client.get(withQuery(sessionPath(id, "/events"), { after }));
    yield* page.items;
    after = page.next;
  }
}

export async function show(
  given: string,
  options: { step?: string; last: string; full?: boolean; json?: boolean },
): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "session", given);
  if (options.step !== undefined) {
    const view = await client.get<RequestView>(withQuery(sessionPath(id, "/request"), { step: options.step }));
    console.log(options.json ? JSON.stringify(view) : visibleText(JSON.stringify(view.request, null, 2)));
    if (!view.matches)
      throw new Problem("This is not the request that was sent: its hash differs from the recorded one.");
    return;
  }
  const count = Number(options.last);
  if (!Number.isInteger(count) || count < 1) throw new Problem("--last must be a whole number from 1 up.");
  const session = await client.get<SessionView>(sessionPath(id));
  const from = Math.max(0, session.lastSeq - count);
  const items: EventView[] = [];
  for await (const event of eventsOf(client, id, from)) items.push(event);
  if (options.json) return console.log(JSON.stringify({ ...session, items }));
  const earlier =
    from > session.prunedSeq
      ? `\nThese are its last ${count} events. --last ${session.lastSeq} shows all.`
      : session.prunedSeq > 0
        ? `\nIts first ${session.prunedSeq} events are past retention.`
        : "";
  console.log(visibleText(`${session.title ?? session.role} (${id}), ${session.state}${earlier}`));
  for (const event of items) console.log(describe(event, options.full));
}

function describe(view: EventView, full = false): string {
  const event = Event.safeParse(view).data;
  const words = event ? wordsOf(event) : String(view.text ?? "");
  const shown =
    full || words.length <= SHOWN_LENGTH ? words : `${words.slice(0, SHOWN_LENGTH)}… (${words.length} characters)`;
  if (event?.kind === "call" || event?.kind === "answer") {
    const arrow = event.kind === "call" ? "→" : event.isError ? "✗" : "←";
    const line = full ? shown : words.replace(/\s+/g, " ").slice(0, PROGRAM_LINE_LENGTH);
    return visibleText(
      `    ${view.seq}  ${event.program} call ${event.number} ${arrow} ${line.replaceAll("\n", "\n        ")}`,
    );
  }
  const heading = `\n${view.seq}  ${new Date(view.at).toLocaleString()}  ${event ? labelOf(event) : view.kind}`;
  return visibleText(shown ? `${heading}\n${shown.replace(/^/gm, "    ")}` : heading);
}

function labelOf(event: Event): string {
  if (event.kind === "input") return event.source;
  if (event.kind === "agent") return `agent's ${event.step}${event.isError ? ", an error" : ""}`;
  if (event.kind === "result") return `${event.isError ? "error from" : "result of"} step ${event.call.reply}`;
  if (event.kind === "compaction") return `compaction of all up to ${event.through}, by ${event.by}`;
  if (event.kind === "failure")
    return `${event.request ? "STEP " : ""}failure (${event.fault}${event.final ? ", final" : ""})`;
  const answer = event.kind === "summary" ? event.answer : event.kind === "reply" ? event : undefined;
  if (!answer) return event.kind === "summary" ? "STEP summary, failed" : event.kind;
  const { model, finishReason, usage } = answer;
  const what = event.kind === "reply" && event.ask !== undefined ? "continuation" : event.kind;
  return `STEP ${what} by ${model}: ${finishReason}; ${usage.input ?? "?"} in, ${usage.cached ?? "?"} cached, ${usage.output ?? "?"} out`;
}

export async function search(
  words: string[],
  { json, ...filter }: { json?: boolean; session?: string; limit: string },
): Promise<void> {
  const client = findBrain();
  const session = await resolveFilter(client, "session", filter.session);
  printListing(await client.list<FoundEventView>(withQuery("/v1/events", { q: words.join(" "), ...filter, session })), {
    json,
    empty: "No event holds all of those words.",
    columns: {
      SESSION: ({ session }) => session,
      EVENT: ({ seq }) => String(seq),
      KIND: ({ kind }) => kind,
      TEXT: ({ snippet }) => snippet,
    },
  });
}

export async function exportLog(given: string): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "session", given);
  for await (const event of eventsOf(client, id, 0)) {
    if (!process.stdout.write(`${JSON.stringify(event)}\n`)) await once(process.stdout, "drain");
  }
}

export async function replay(given: string): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "session", given);
  const counts = { matched: 0, pruned: 0, failed: 0 };
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page: ReplayView = await client.get(withQuery(sessionPath(id, "/replay"), { after: String(after) }));
    for (const { seq, problem } of page.mismatches) console.log(`Step ${seq}: ${problem}`);
    counts.matched += page.matched;
    counts.pruned += page.pruned;
    counts.failed += page.mismatches.length;
    after = page.next;
  }
  const pruned =
    counts.pruned > 0 ? ` Steps that can't be rebuilt, because their window is past retention: ${counts.pruned}.` : "";
  console.log(
    `${counts.matched} of ${counts.matched + counts.failed} requests rebuild to their recorded hashes. No model was called, and no job ran.${pruned}`,
  );
  if (counts.failed > 0) process.exitCode = 1;
}

export async function fork(
  given: string,
  { step, ...change }: { step: string; instruction?: string; model?: string; trial?: boolean },
): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "session", given);
  const session = await client.post<SessionView>(withQuery(sessionPath(id, "/fork"), MODEL_WAIT), { step, ...change });
  if (session.title !== undefined) {
    console.log(
      `Forked ${id} at step ${step} as the task ${session.id}. It works in the same folder, and reports to the same thread.`,
    );
    return;
  }
  console.log(`Tried step ${step} of ${id} again as ${session.id}. None of its calls ran.`);
  let answer: EventView | undefined;
  for await (const event of eventsOf(client, session.id, Math.max(0, session.lastSeq - 300)))
    if (event.kind === "reply") answer = event;
  if (answer) console.log(describe(answer, true));
}
