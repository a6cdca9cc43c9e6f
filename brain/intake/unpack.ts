/**
 * Fetches a message's files and quotes. Anything that isn't fetched is named, so that a model knows what is missing.
 */
import { MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS } from "../../common/limits.ts";
import { DAY_MS } from "../../common/time.ts";
import { visibleLine } from "../../common/visible.ts";
import { rulesInForce } from "../memory/tuning.ts";
import type { Db, Store } from "../store/store.ts";
import { asData } from "../threads/as-data.ts";
import { readMessages } from "../threads/threads.ts";
import {
  type CarriedFile,
  type Part,
  type Quote,
  type Unpacked,
  type Unreadable,
  unreadable,
} from "../triggers/carried.ts";
import { judge, trustOf } from "../triggers/gate.ts";
import { type Incoming, knownTrigger, type Source } from "../triggers/triggers.ts";
import { recipientsOf } from "./pass-through.ts";

const MIB = 2 ** 20;
/** The time limit for all the files of one message. The thread's later messages wait meanwhile. */
const DOWNLOAD_MS = 60_000;
const MAX_MESSAGE_BYTES = 50 * MIB;
const MAX_OUTSIDERS_BYTES_A_DAY = 500 * MIB;
const MAX_NAMED = 20;
const MAX_NOTE_LENGTH = 300;
const RECENT_MESSAGES = 50;
const NOT_FOR_AGENT = "The message isn't addressed to you.";

/** Runs a download when there is room for one. */
export type InTurn = <Result>(download: () => Promise<Result>) => Promise<Result>;

export async function unpack(store: Store, source: Source, incoming: Incoming, inTurn: InTurn): Promise<Unpacked> {
  const { db } = store;
  const isWanted = await isForAgent(db, source, incoming);
  const isNewThread = !(await wasAddressedIn(db, incoming.thread));
  const parts: Part[] = [];
  for (const one of incoming.carried ?? []) {
    if (one.kind !== "lookup") parts.push(one);
    else parts.push(...(isWanted ? await inTurn(() => one.load(isNewThread)) : [unreadable(one.what, NOT_FOR_AGENT)]));
  }
  const quotes = parts.filter((part) => part.kind === "quote");
  const listed = parts.filter((part) => part.kind === "file");
  const isOutsider = ({ sender }: { sender: string }) => trustOf(source.rules, sender) !== "owner";
  let isOutsiders = listed.some(isOutsider);
  for (const quote of quotes.filter(isOutsider)) isOutsiders ||= !(await isTrusted(db, incoming.thread, quote));

  const isRationed = isOutsiders || isOutsider(incoming);
  const { files, missed } =
    isWanted && listed.length > 0
      ? await inTurn(async () => downloadAll(listed, isRationed ? await outsidersRoom(store) : Infinity))
      : { files: [], missed: listed.map((file) => unreadable(nameOf(file), NOT_FOR_AGENT)) };
  const notes = notesOn([...parts.filter((part) => part.kind === "unreadable"), ...missed]);
  const shown = quotes.flatMap(({ heading, text }) =>
    heading ? `(${oneLine(heading)}:)\n${asData("outsider", text)}` : [],
  );
  return { text: [...notes, ...shown].join("\n"), files, isOutsiders };
}

/** Predicts the gate's ruling, so that a stranger or chatter in a channel can't make the brain fetch anything. */
async function isForAgent(db: Db, { name, rules }: Source, incoming: Incoming): Promise<boolean> {
  if (await knownTrigger(db, name, incoming.id)) return false;
  const isFollowed = (await recipientsOf(db, incoming.thread, trustOf(rules, incoming.sender))).length > 0;
  const { route } = judge(await rulesInForce(db, name, rules), {
    ...incoming,
    followed: isFollowed ? "open" : undefined,
  });
  return route === "router" || route === "workers";
}

/** Candidates don't count, since nothing was fetched for them. */
async function wasAddressedIn(db: Db, thread: string): Promise<boolean> {
  const heard = db.selectFrom("triggers").select("id").where("threadId", "=", thread);
  return (await heard.where("route", "in", ["router", "workers"]).limit(1).executeTakeFirst()) !== undefined;
}

/** Whether a quotation repeats what the agent or the owner said in the thread. Markup and spacing may differ. */
async function isTrusted(db: Db, thread: string, { isAgents, heading, text }: Quote): Promise<boolean> {
  if (isAgents || heading) return Boolean(isAgents);
  const recent = await readMessages(db, thread, { after: 0, last: RECENT_MESSAGES, limit: RECENT_MESSAGES });
  const owners = await db
    .selectFrom("triggers")
    .select("text")
    .where("threadId", "=", thread)
    .where("trust", "=", "owner")
    .where("route", "in", ["router", "workers"])
    .orderBy("receivedAt", "desc")
    .limit(RECENT_MESSAGES)
    .execute();
  const wordsOf = (prose: string): string[] => prose.match(/[\p{L}\p{N}]+/gu) ?? [];
  const quoted = wordsOf(text);
  return [...recent.filter(({ author }) => author === "agent"), ...owners].some(({ text }) => {
    const words = wordsOf(text);
    const known = new Set(words);
    // Chinese has no spaces, so a quoted part of a sentence must be matched as a substring.
    return quoted.every((word) => known.has(word)) || words.join("").includes(quoted.join(""));
  });
}

async function outsidersRoom({ db, now }: Store): Promise<number> {
  const { used } = await db
    .selectFrom("attachments")
    .innerJoin("triggers", "triggers.id", "triggerId")
    .select((row) => row.fn.sum("size").as("used"))
    .where("trust", "=", "outsider")
    .where("createdAt", ">", now() - DAY_MS)
    .executeTakeFirstOrThrow();
  return MAX_OUTSIDERS_BYTES_A_DAY - Number(used);
}

async function downloadAll(listed: CarriedFile[], daysRoom: number) {
  const signal = AbortSignal.timeout(DOWNLOAD_MS);
  const files: Unpacked["files"] = [];
  const missed: Unreadable[] = [];
  let total = 0;
  function requireRoom(size: number): void {
    if (files.length >= MAX_ATTACHMENTS) throw new Error(`A message may have ${MAX_ATTACHMENTS} files.`);
    if (size > MAX_ATTACHMENT_BYTES) throw new Error(`It is over ${MAX_ATTACHMENT_BYTES / MIB} MiB.`);
    if (total + size > MAX_MESSAGE_BYTES)
      throw new Error(`A message's files may come to ${MAX_MESSAGE_BYTES / MIB} MiB.`);
    if (total + size > daysRoom)
      throw new Error(`Outsiders' files may come to ${MAX_OUTSIDERS_BYTES_A_DAY / MIB} MiB a day.`);
  }
  for (const file of listed) {
    try {
      signal.throwIfAborted();
      requireRoom(file.size ?? 0);
      const pieces: Uint8Array[] = [];
      let size = 0;
      for await (const piece of await file.open(signal)) {
        size += piece.length;
        requireRoom(size);
        pieces.push(piece);
      }
      total += size;
      files.push({ name: file.name, bytes: Buffer.concat(pieces) });
    } catch (error) {
      missed.push(unreadable(nameOf(file), signal.aborted ? "The download took too long." : error));
    }
  }
  return { files, missed };
}

const nameOf = ({ name }: CarriedFile) => `the file ${JSON.stringify(name.slice(-100))}`;
const oneLine = (text: string) => visibleLine(text.slice(0, MAX_NOTE_LENGTH));

function notesOn(all: Unreadable[]): string[] {
  const notes = all.slice(0, MAX_NAMED).map(({ what, why }) => `(You can't read ${oneLine(what)}. ${oneLine(why)})`);
  return all.length > MAX_NAMED ? [...notes, `(You can't read ${all.length - MAX_NAMED} more parts of it.)`] : notes;
}
