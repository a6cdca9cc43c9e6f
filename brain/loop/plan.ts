import type { ModelRequest } from "../models/model.ts";
import { BYTES_PER_TOKEN, bytesOf, FITS_ANY_MODEL, requestTokens } from "../models/tokens.ts";
import { type Draft, type Logged, PROGRAM_KINDS, type Reply, type Setup, type View } from "../sessions/events.ts";
import type { Session } from "../sessions/sessions.ts";
import type { Store } from "../store/store.ts";
import { largest } from "./digest.ts";
import { changedFacts, clipped, headOf, project, turnsOf } from "./project.ts";
import { hasRecall, type Role, setupOf } from "./role.ts";
import { type Room, roomOf } from "./room.ts";

const LEAST_CLIP = 100;
/** A program's events cost no tokens, but every step reads them, so more than this many cause a compaction. */
const MAX_PROGRAM_EVENTS = 10_000;

/** What a step will do, worked out from one reading of the window. */
export interface Plan {
  action: "call" | "compact" | "conclude";
  /** The session as it was when the window was read. */
  session: Session;
  log: Logged[];
  room: Room;
  /** The model's name, if its own context size made `room` smaller. */
  limitedBy?: string;
  setup: Setup;
  view: View;
  request: ModelRequest;
  /** The reply whose answer is still being continued. */
  unfinished: (Logged<Reply> & { draft: Draft }) | undefined;
}

export async function planStep(store: Store, role: Role, session: Session, log: Logged[]): Promise<Plan> {
  const setup = setupOf(role);
  const room = roomOf(role, session, setup);
  const last = turnsOf(log).at(-1);
  const news = log.filter(({ seq }) => seq > (last?.read ?? headOf(log)?.through ?? 0));
  const isNew = (...sources: string[]) =>
    news.some((event) => event.kind === "input" && sources.includes(event.source));

  // `readSeq` doesn't move until a draft is concluded, so a lower `readSeq` means that the draft is still open.
  if (last?.draft?.next !== undefined && session.readSeq < last.read) {
    const view = { read: last.read, facts: {}, ask: last.draft.next };
    // Other new events can wait for the rest of an answer, but a person's message can't.
    const action = isNew("trigger", "steer") ? "conclude" : "call";
    return {
      action,
      session,
      log,
      room,
      setup,
      view,
      request: project(log, setup, view),
      unfinished: { ...last, draft: last.draft },
    };
  }

  const facts = changedFacts(log, await role.facts(store.db, session.id, store.now()));
  function planFor(room: Room): Plan {
    const view = {
      read: session.lastSeq,
      facts,
      clip: clipFor(news, room),
      ...(!hasRecall(role) && { lacksRecall: true as const }),
    };
    const request = project(log, setup, view);
    const action = isFull(request, last, room) || isCluttered(log, last) ? "compact" : "call";
    return { action, session, log, room, setup, view, request, unfinished: undefined };
  }

  const plan = planFor(room);
  if (requestTokens(plan.request) <= FITS_ANY_MODEL) return plan;
  // A model's context size can only shrink the window, because every token in it is paid for on each call.
  const model = await role.model.next({ session: session.id, model: session.model });
  if (!model || model.tokens >= room.tokens) return plan;
  return { ...planFor(roomOf(role, { contextCap: model.tokens }, setup)), limitedBy: model.name };
}

/** The length to which new texts are clipped, which shortens the longest first. Undefined if they all fit whole. */
function clipFor(news: Logged[], room: Room): number | undefined {
  const texts = news.flatMap((event) => (event.kind === "input" || event.kind === "result" ? event : []));
  const longest = texts.reduce((most, { text }) => Math.max(most, text.length), LEAST_CLIP);
  const fits = (clip: number) => bytesOf(texts.map(({ text, seq }) => clipped(text, clip, seq))) <= room.news;
  const clip = largest(LEAST_CLIP, longest, fits);
  return clip < longest ? clip : undefined;
}

const isCluttered = (log: Logged[], last: Reply | undefined) =>
  log.length > MAX_PROGRAM_EVENTS &&
  log.filter(({ kind, seq }) => PROGRAM_KINDS.includes(kind) && seq <= (last?.read ?? 0)).length > MAX_PROGRAM_EVENTS;

/** Whether the request nears the limit, and holds more old turns than a compaction would put in their place. */
function isFull(request: ModelRequest, last: Reply | undefined, room: Room): boolean {
  const newsStart = request.messages.findLastIndex(({ role }) => role === "assistant") + 1;
  const fresh = bytesOf(request.messages.slice(newsStart));
  // The provider's own count catches text that takes more tokens than its size suggests.
  const counted = ((last?.usage.input ?? 0) + (last?.usage.output ?? 0)) * BYTES_PER_TOKEN;
  const size = Math.max(requestTokens(request) * BYTES_PER_TOKEN, counted + fresh);
  return size > room.full && bytesOf(request.messages.slice(0, newsStart)) > room.head;
}
