/** The slow path: triggers that may or may not be the agent's business, which the Router judges in batches. */
import type { ModelRequest } from "../models/model.ts";
import { append } from "../sessions/sessions.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Trust } from "../store/tables.ts";
import { type Change, triggerRows } from "./hindsight.ts";
import { type InboxItem, tellRouter } from "./inbox.ts";
import { changeTrigger, type Trigger, triggerText } from "./triggers.ts";

const BATCH_SIZE = 50;
const MAX_HELD = { eachAudience: 1000, eachSource: 10_000 };
const SHOWN_LENGTH = 1200;
const MAX_REASON_LENGTH = 300;
const REASON = /^\W*(trigger_\w+)\W+(.*)$/gm;

const held = (db: Db) => db.selectFrom("triggers").where("outcome", "=", "held");

/** The owner's candidates and outsiders' have separate limits, as do each audience and each source. */
export async function isBacklogFull(db: Db, source: string, audience: string | null, trust: Trust): Promise<boolean> {
  const { here, all } = await held(db)
    .innerJoin("threads", "threads.id", "threadId")
    .innerJoin("sessions", "sessions.id", "router")
    .select(({ fn }) => [
      fn.countAll<number>().filterWhere("audience", "is not distinct from", audience).as("here"),
      fn.countAll<number>().as("all"),
    ])
    .where("triggers.source", "=", source)
    .where("trust", "=", trust)
    .executeTakeFirstOrThrow();
  return here >= MAX_HELD.eachAudience || all >= MAX_HELD.eachSource;
}

/**
 * Gives a batch of candidates to each idle Router, once the batch is full or its oldest candidate has waited `waitMs`.
 * A batch holds either the owner's candidates or outsiders', whichever have waited longer.
 */
export async function offerCandidates(tx: Tx, policy: string, waitMs: number): Promise<void> {
  const withRouters = held(tx.db).innerJoin("threads", "threads.id", "threadId");
  const waiting = await withRouters
    .select(({ fn }) => ["router", "trust", fn.countAll<number>().as("count"), fn.min("receivedAt").as("since")])
    .where("router", "not in", tx.db.selectFrom("inbox").select("inbox.router"))
    .groupBy(["router", "trust"])
    .orderBy("since")
    .execute();
  const busy = new Set<string>();
  for (const { router, trust, count, since } of waiting) {
    if (busy.has(router) || (count < BATCH_SIZE && Math.abs(tx.now - since) < waitMs)) continue;
    busy.add(router);
    await append(tx, router, { kind: "input", source: "notice", text: instructions(policy) }, "passive");
    const ofRouter = withRouters.selectAll("triggers").where("router", "=", router).where("trust", "=", trust);
    for (const trigger of await ofRouter.orderBy("receivedAt").limit(BATCH_SIZE).execute()) {
      const { id, threadId } = trigger;
      await tellRouter(tx, { kind: "candidate", shown: shown(trigger), threadId, trust, triggerId: id });
      await changeTrigger(tx, id, { outcome: "waiting" });
    }
  }
}

const instructions = (policy: string) =>
  `[Nobody asked you about the candidates below. Judge each by the owner's policy: ${JSON.stringify(policy)}
Act only where it calls for that, naming the thread. End with plain text, which is not posted: a line "ID: reason" for each, in a few words.]`;

function shown(trigger: Trigger): string {
  const text = trigger.text.length > SHOWN_LENGTH ? `${trigger.text.slice(0, SHOWN_LENGTH)}…` : trigger.text;
  return triggerText({ ...trigger, text }, `Candidate ${trigger.id}`);
}

/** Records the reasons that the Router gave in a text, and returns the rest of it. */
export async function takeReasons(tx: Tx, items: InboxItem[], text: string): Promise<string> {
  const candidates = items.filter(({ kind }) => kind === "candidate").map(({ triggerId }) => triggerId);
  if (candidates.length === 0) return text;
  for (const [, id = "", reason = ""] of text.matchAll(REASON)) {
    if (candidates.includes(id))
      await changeTrigger(tx, id, { why: `The Router: ${reason.slice(0, MAX_REASON_LENGTH)}` });
  }
  return text.replace(REASON, "").trim();
}

/**
 * Builds a model request that judges the latest candidates by another policy, and a function that reads its answer.
 * Returns undefined if there are no past candidates.
 */
export async function policyTrial(db: Db, policy: string) {
  const judged = triggerRows(db)
    .where("route", "=", "candidate")
    .where("outcome", "in", ["task", "replied", "dropped"]);
  const past = await judged.limit(BATCH_SIZE).execute();
  if (past.length === 0) return undefined;
  const prompt = `An agent acts on what it overhears only where its owner's policy calls for that: ${JSON.stringify(policy)}
Write a line "ID: act: reason" or "ID: leave: reason" for each candidate, and nothing else.`;
  const request: ModelRequest = { prompt, tools: [], messages: [{ role: "user", text: past.map(shown).join("\n\n") }] };
  const changesIn = (answer: string): Change[] =>
    [...answer.matchAll(REASON)].flatMap(([, id, verdict = ""]) => {
      const trigger = past.find((one) => one.id === id);
      const [, word, because = ""] = /^(act|leave)\W*(.*)/i.exec(verdict) ?? [];
      const would = word?.toLowerCase();
      return trigger && would && (would === "leave") !== (trigger.outcome === "dropped")
        ? { trigger, would, because }
        : [];
    });
  return { request, tried: past.length, changesIn };
}
