/**
 * Some servers, such as Ollama, drop what doesn't fit their context and answer all the same. The only sign is that they
 * count fewer input tokens than were sent.
 */
import type { Message, ModelReply } from "../models/model.ts";
import { Overflow, RAISE_CONTEXT } from "../models/overflow.ts";
import { estimateTokens } from "../models/tokens.ts";
import type { Db } from "../store/store.ts";
import type { Plan } from "./plan.ts";
import { turnsOf } from "./project.ts";
import { isInForce } from "./role.ts";

/** No context is this small, so a lower count is made up, or leaves out cached tokens. */
const SMALLEST_CONTEXT = 1000;
/**
 * No real request is this small, because the prompt and tools alone take more. An earlier turn with a lower count shows
 * that the server's counts can't be trusted.
 */
const SMALLEST_REQUEST = 400;
/** Allows for a gateway whose upstream servers count the same request a little differently. */
const TOLERANCE = 0.85;
/** Ollama's default. A count can be far below the real size, because whole messages are dropped. */
const LIKELY_CONTEXT = 4096;
/** A model's very first count is believed only from this size up, unless it is a usual context size. */
const SMALLEST_FIRST_COUNT = 2000;
const COMPARED_CALLS = 19;

/** Tokenizers split text into such pieces first, and never join two of them. */
const PIECE = /\p{Script=Han}{1,3}|[^\s\p{L}\p{N}]?\p{L}{1,16}|\p{N}{1,3}|[^\s\p{L}\p{N}]+/gu;
const CHARACTERS_PER_TOKEN = 4;

/** A reply to a request that the server cut short. */
export class Truncation extends Overflow {}

/**
 * Returns undefined if the server's token count suggests that it read the whole request. Otherwise `confirm` throws a
 * Truncation, unless the ledger shows that the server makes up its counts.
 */
export function suspectedTruncation(
  plan: Plan,
  { model, usage }: ModelReply,
): { confirm(db: Db): Promise<void> } | undefined {
  const counted = usage.input ?? 0;
  if (counted <= SMALLEST_CONTEXT) return;
  const earlier = turnsOf(plan.log).flatMap((turn) => (turn.model === model && turn.usage.input) || []);
  if (earlier.some((count) => count < SMALLEST_REQUEST)) return;
  const sent = fewestTokensSent(plan, model, counted);
  if (counted >= sent * TOLERANCE) return;
  const mayOmitCache =
    counted + (usage.cached ?? 0) >= sent * TOLERANCE || countsOnlyNews(plan.request.messages, counted);
  if (mayOmitCache && !isUsualContext(counted)) return;

  return {
    async confirm(db) {
      if (!isUsualContext(counted) && (await isMadeUp(db, model, counted))) return;
      const text = `The server of ${model} read only ${counted} tokens of a request of about ${sent} or more, and didn't say so.`;
      const limit = earlier.reduce((most, count) => Math.max(most, count), Math.max(counted, LIKELY_CONTEXT));
      throw Object.assign(new Truncation(`${text}\n${RAISE_CONTEXT}`, limit), { model });
    },
  };
}

/** A server that cuts a request to its context may keep a few tokens free. */
const isUsualContext = (counted: number) => (counted + 8) % 1024 <= 8;

/** Whether the count may cover only the last reply and what came after it. Some servers leave cached tokens out. */
function countsOnlyNews(messages: Message[], counted: number): boolean {
  const lastReply = messages.findLastIndex(({ role }) => role === "assistant");
  // Whole thousands are more likely a context size that the owner chose.
  if (lastReply < 0 || counted % 1000 === 0) return false;
  const news = messages.slice(lastReply);
  return counted >= fewestTokens(news.map(textOf).join("\n")) * TOLERANCE && counted <= estimateTokens(news);
}

/** Some proxies report the same count for every request. The call that is being checked hasn't ended in the ledger yet. */
async function isMadeUp(db: Db, model: string, counted: number): Promise<boolean> {
  const calls = await db
    .selectFrom("calls")
    .select("input")
    .where("model", "=", model)
    .where("estimated", "=", 0)
    .where("input", ">", 0)
    .orderBy("id", "desc")
    .limit(COMPARED_CALLS)
    .execute();
  return calls.every(({ input }) => input === counted) && (calls.length > 0 || counted < SMALLEST_FIRST_COUNT);
}

/**
 * A lower bound on the request's tokens. Each request starts with the previous one, so it has at least that one's count
 * plus the tokens added since.
 */
function fewestTokensSent({ log, request, setup, session }: Plan, model: string, counted: number): number {
  const inForce = log.findLast((event) => event.kind === "setup");
  const hasImages = request.messages.some((message) => message.role === "user" && message.images);
  // Old images are dropped on purpose, and some servers leave out tools that are off.
  const isComparable = !hasImages && !request.toolsOff && isInForce(log, setup);

  const turns = turnsOf(log);
  let total = fewestTokens(request.prompt);
  let reasoning = 0;
  for (const message of request.messages) {
    const turn = message.role === "assistant" ? turns.shift() : undefined;
    if (turn) {
      const { input, output } = turn.usage;
      // A repeated count may be a constant that the server makes up, unless the server has shown a limit before.
      const isReal = input !== counted || session.contextCap !== null;
      if (isComparable && turn.seq > (inForce?.seq ?? 0) && turn.model === model && input && isReal) {
        total = Math.max(total, input - reasoning);
      }
      // Servers drop earlier reasoning when they see fit.
      if (turn.blocks.some(({ type }) => type === "reasoning")) reasoning += output ?? Number.POSITIVE_INFINITY;
    }
    total += fewestTokens(textOf(message));
  }
  return total;
}

function textOf(message: Message): string {
  if (message.role !== "assistant") return message.text;
  // Arguments are left out, as those that aren't JSON are not sent back.
  return message.blocks.map((block) => (block.type === "text" ? block.text : "")).join("");
}

function fewestTokens(text: string): number {
  return Math.min(text.match(PIECE)?.length ?? 0, Math.floor(text.length / CHARACTERS_PER_TOKEN));
}
