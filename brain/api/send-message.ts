/** Accepts a message sent with a token, over any protocol. The message gets the token's level of trust. */
import type { ReceiptView } from "../../common/api/views.ts";
import { DIRECT, directMessage, FROM_OUTSIDERS, outsidersMessage } from "../connectors/direct.ts";
import { admit } from "../intake/admit.ts";
import { machineNamed } from "../machines/machines.ts";
import { feedCursor } from "../store/feed.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { DIRECT_SOURCE, findThread } from "../threads/threads.ts";
import { isTokenThread } from "../threads/token-threads.ts";
import { requireWithinTokenRate } from "../triggers/rate-limit.ts";
import type { Extras } from "../triggers/triggers.ts";
import type { Caller } from "./auth/tokens.ts";
import type { ApiContext } from "./http/route.ts";

/** `thread` is the caller's own name for the thread, both here and in the receipt. */
type Message = Omit<Extras, "uploader"> & { text: string; thread: string };
type Context = Pick<ApiContext, "agent" | "sources"> & { caller: Caller };

const NO_MODEL = "This agent can't answer yet. Its owner has to choose a model first.";

export async function sendMessage(tx: Tx, { agent, sources, caller }: Context, message: Message): Promise<ReceiptView> {
  if (caller.scope === "read") throw new Rejection("forbidden", "A token with the scope read can't send messages.");
  const { outsider } = caller;
  const refusal = typeof agent !== "string" ? undefined : outsider ? NO_MODEL : agent;
  const id = await (outsider
    ? admitOutsiders(tx, outsider, message, refusal)
    : admitOwners(tx, sources, message, refusal));
  return { id, thread: message.thread, cursor: await feedCursor(tx.db), refusal };
}

async function admitOwners(tx: Tx, sources: Context["sources"], message: Message, refusal?: string): Promise<string> {
  const { text, thread, ...extras } = message;
  if (isTokenThread(thread))
    throw new Rejection("conflict", `The thread ${thread} is an outsider token's. Name another.`);
  // Refuse ids in a source's namespace. That source could later take over the private thread and its whole history.
  const named = sources.find(({ name }) => thread.startsWith(`${name}:`))?.name;
  const source = (await findThread(tx.db, thread))?.source ?? named ?? DIRECT_SOURCE;
  if (source !== DIRECT_SOURCE)
    throw new Rejection("conflict", `The thread ${thread} is ${source}'s. Write there, or name another.`);
  if (extras.machine !== undefined) await machineNamed(tx.db, extras.machine);
  return admit(tx, DIRECT, { ...directMessage(thread, text), extras }, refusal);
}

async function admitOutsiders(tx: Tx, outsider: string, message: Message, refusal?: string): Promise<string> {
  const { text, thread, attachments, ...place } = message;
  if (Object.values(place).some((value) => value !== undefined))
    throw new Rejection("forbidden", "A token with the scope outsider can't name a folder or a machine.");
  const incoming = outsidersMessage(outsider, thread, text);
  await requireWithinTokenRate(tx, outsider, incoming.thread);
  return admit(tx, FROM_OUTSIDERS, { ...incoming, extras: { attachments, uploader: outsider } }, refusal);
}
