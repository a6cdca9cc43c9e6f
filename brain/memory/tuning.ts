/**
 * The prompts and trigger rules that can be changed while the brain runs. Anyone may propose a change. Only the owner
 * decides on one, through the API. No tool may do so.
 */
import { parse, stringify } from "smol-toml";
import { messageOf } from "../../common/problem.ts";
import { checked } from "../store/checked.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import { alertOwner, announce } from "../threads/notices.ts";
import { MAIN_THREAD } from "../threads/threads.ts";
import { type Rules, TunableRules } from "../triggers/gate.ts";

export const POLICY = "triggers.policy";
export const promptTarget = (role: "router" | "worker") => `${role}.prompt`;
export const rulesTarget = (source: string) => `sources.${source}`;

const MAX_OPEN_PROPOSALS = 10;
const MAX_TEXT_LENGTH = 20_000;

export type Proposal = Row<"proposals">;

export const listTunables = (db: Db) => db.selectFrom("tunables").selectAll().orderBy("target").execute();

/** The tuned text of a target. Undefined if it is still the text from the release or the settings. */
export async function tunedText(db: Db, target: string): Promise<string | undefined> {
  const tuned = db.selectFrom("tunables").select("text").where("target", "=", target).whereRef("text", "!=", "base");
  return (await tuned.executeTakeFirst())?.text;
}

/** The tunable rules as text. Those that say who the owner is are left out, because they can't be tuned. */
export const rulesText = (rules: Rules) => stringify(TunableRules.strip().parse(rules)).trim();

export async function rulesInForce(db: Db, source: string, given: Rules): Promise<Rules> {
  const text = await tunedText(db, rulesTarget(source));
  return text ? { ...given, ...parseRules(text) } : given;
}

function parseRules(text: string) {
  try {
    return checked(TunableRules, parse(text), "rules");
  } catch (error) {
    throw new Rejection("invalid", `Those would be no valid rules. ${messageOf(error)}`);
  }
}

/** Called when the brain starts. If the settings or the release have changed a text, its tuning is discarded. */
export async function setBases(tx: Tx, bases: Map<string, string>): Promise<void> {
  const before = await listTunables(tx.db);
  for (const { target, base, text } of before.filter((row) => bases.get(row.target) !== row.base)) {
    await tx.db.deleteFrom("tunables").where("target", "=", target).execute();
    if (text !== base)
      await announce(
        tx,
        MAIN_THREAD,
        `${target} was changed by the settings or an upgrade, so its tuning no longer applies.`,
      );
  }
  for (const [target, base] of bases) {
    await tx.db
      .insertInto("tunables")
      .values({ target, base, text: base })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}

export async function textInForce(db: Db, target: string): Promise<string> {
  const all = await listTunables(db);
  const found = all.find((row) => row.target === target);
  if (!found) throw new Rejection("not_found", `What can be tuned is: ${all.map((row) => row.target).join(", ")}.`);
  return found.text;
}

export async function propose(tx: Tx, target: string, after: string, why: string): Promise<string> {
  const before = await textInForce(tx.db, target);
  if (!after.trim() || after === before || after.length > MAX_TEXT_LENGTH)
    throw new Rejection("invalid", `That must change the text, and leave 1 to ${MAX_TEXT_LENGTH} characters.`);
  if (target.startsWith(rulesTarget(""))) parseRules(after);
  const open = await tx.db.selectFrom("proposals").select("after").where("state", "=", "open").execute();
  if (open.length >= MAX_OPEN_PROPOSALS || open.some((other) => other.after === after))
    throw new Rejection("too_many", "The owner has yet to decide on that proposal, or on too many others.");
  const id = newId("proposal");
  await tx.db
    .insertInto("proposals")
    .values({ id, target, before, after, why, state: "open", createdAt: tx.now })
    .execute();
  await alertOwner(
    tx,
    MAIN_THREAD,
    `The Watchdog proposes a change to ${target}. See it with \`farhand proposal show ${id}\`.`,
  );
  return id;
}

export async function getProposal(db: Db, id: string): Promise<Proposal> {
  const proposal = await db.selectFrom("proposals").selectAll().where("id", "=", id).executeTakeFirst();
  if (!proposal) throw new Rejection("not_found", `There is no proposal "${id}".`);
  return proposal;
}

const MOVES = {
  approve: { from: "open", to: "applied" },
  reject: { from: "open", to: "rejected" },
  rollback: { from: "applied", to: "rolled_back" },
} as const;
export const PROPOSAL_DECISIONS = ["approve", "reject", "rollback"] as const;

/** A change is applied or rolled back only if the current text is exactly the one that the owner was shown. */
export async function decideProposal(tx: Tx, id: string, decision: keyof typeof MOVES): Promise<Proposal> {
  const { target, before, after, state, ...proposal } = await getProposal(tx.db, id);
  const { from, to } = MOVES[decision];
  if (state !== from) throw new Rejection("conflict", `${id} is ${state.replace("_", " ")}, and not ${from}.`);
  if (decision !== "reject") {
    const [expected, text] = decision === "approve" ? [before, after] : [after, before];
    if ((await textInForce(tx.db, target)) !== expected) {
      const advice =
        decision === "approve" ? "Ask the Watchdog for a new proposal." : "Roll back any later change first.";
      throw new Rejection("conflict", `${target} has changed since. ${advice}`);
    }
    await tx.db.updateTable("tunables").set({ text }).where("target", "=", target).execute();
    // Sessions that are stepping read their role again.
    tx.hint("models");
  }
  const versions = await tx.db
    .selectFrom("proposals")
    .select("id")
    .where("target", "=", target)
    .where("version", "is not", null)
    .execute();
  const version = decision === "approve" ? versions.length + 1 : proposal.version;
  return tx.db
    .updateTable("proposals")
    .set({ state: to, version, decidedAt: tx.now })
    .where("id", "=", id)
    .returningAll()
    .executeTakeFirstOrThrow();
}

/** The proposal as a diff. It has one hunk, because a proposal is one edit. */
export function diffOf({ before, after }: Pick<Proposal, "before" | "after">): string {
  const [old, fresh] = [before.split("\n"), after.split("\n")];
  const most = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === fresh[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  const changed = (lines: string[], mark: string) => lines.slice(head, lines.length - tail).map((line) => mark + line);
  const [removed, added] = [changed(old, "-"), changed(fresh, "+")];
  const range = ({ length }: string[]) => `${head + Math.sign(length)},${length}`;
  return [`@@ -${range(removed)} +${range(added)} @@`, ...removed, ...added].join("\n");
}
