/** The owner's accounts at a source that were paired with a code. They count the same as `owners` in the settings. */
import { hash, randomBytes } from "node:crypto";
import { literal } from "../../common/literal.ts";
import { ROUTER_SESSION } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Db, Tx } from "../store/store.ts";
import { announce } from "../threads/notices.ts";
import { post } from "../threads/outbox.ts";
import { hearThread, MAIN_THREAD } from "../threads/threads.ts";
import type { Rules } from "./gate.ts";

const CODE_LIFE_MS = 10 * 60_000;
const MAX_ACCOUNTS = 10;
const ACCOUNTS = "paired-accounts";
const CODE = "pairing-code";

export interface Account {
  sender: string;
  /** Its private chat with the agent. */
  thread: string;
}

async function pairedAccounts(db: Db, source: string): Promise<Account[]> {
  return JSON.parse((await readSaved(db, source, ACCOUNTS)) ?? "[]");
}

export async function withPairedOwners(db: Db, source: string, rules: Rules): Promise<Rules> {
  const paired = await pairedAccounts(db, source);
  return { ...rules, owners: [...rules.owners, ...paired.map(({ sender }) => sender)] };
}

export const newPairingCode = () => randomBytes(12).toString("hex");

/** Replaces any earlier code. Returns when this one expires. */
export async function offerCode(tx: Tx, source: string, code: string): Promise<number> {
  if ((await pairedAccounts(tx.db, source)).length >= MAX_ACCOUNTS) {
    const remedy = `Start again with \`farhand source unpair ${source}\`.`;
    throw new Rejection("too_many", `${source} has ${MAX_ACCOUNTS} paired accounts already. ${remedy}`);
  }
  const expiresAt = tx.now + CODE_LIFE_MS;
  await save(tx, source, CODE, `${hash("sha256", code)} ${expiresAt}`);
  return expiresAt;
}

/** False if the code is wrong, used or too old. */
export async function pairAccount(tx: Tx, source: string, code: string, account: Account): Promise<boolean> {
  const [expected, expiresAt] = (await readSaved(tx.db, source, CODE))?.split(" ") ?? [];
  if (expected !== hash("sha256", code) || Number(expiresAt) <= tx.now) return false;
  await save(tx, source, CODE, "");
  const others = (await pairedAccounts(tx.db, source)).filter(({ sender }) => sender !== account.sender);
  await save(tx, source, ACCOUNTS, JSON.stringify([...others, account]));
  const chat = { id: account.thread, source, style: "chat", router: ROUTER_SESSION } as const;
  await hearThread(tx, { ...chat, isOwners: true, isLobby: true, address: undefined });
  await post(tx, account.thread, "This chat is paired. Tell me what to do, and I'll write here when I need you.");
  await announce(
    tx,
    MAIN_THREAD,
    `The ${source} account ${literal(account.sender)} now counts as you. If it isn't yours, run \`farhand source unpair ${source}\`.`,
  );
  return true;
}

/** Unpairs the accounts of one source, or of all. Whatever was meant for their chats goes to the main thread instead. */
export async function unpairAccounts(tx: Tx, source?: string): Promise<Account[]> {
  const removed = await tx.db
    .deleteFrom("sourceState")
    .where("key", "in", [ACCOUNTS, CODE])
    .$if(source !== undefined, (all) => all.where("source", "=", source ?? ""))
    .returning(["key", "value"])
    .execute();
  const accounts = removed.flatMap(({ key, value }): Account[] => (key === ACCOUNTS ? JSON.parse(value) : []));
  for (const { thread } of accounts) {
    await tx.db.updateTable("threads").set({ style: "mute" }).where("id", "=", thread).execute();
    const waiting = tx.db.updateTable("outbox").where("threadId", "=", thread).where("state", "=", "waiting");
    await waiting.set({ threadId: MAIN_THREAD, attempts: 0 }).execute();
  }
  tx.hint("outbox");
  return accounts;
}
