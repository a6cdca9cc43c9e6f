import type { Role, TurnEnding } from "../../loop/role.ts";
import type { Turn } from "../../loop/tool.ts";
import { wordsOf } from "../../sessions/events.ts";
import { findEvent } from "../../sessions/log.ts";
import { append, rest, wake } from "../../sessions/sessions.ts";
import type { Db, Tx } from "../../store/store.ts";
import { announce } from "../../threads/notices.ts";
import { MAIN_THREAD } from "../../threads/threads.ts";
import { openQuestions } from "../../watchdog/session.ts";
import { recallTool } from "../recall.ts";
import { judge } from "./judge.ts";
import { events, overview, triggers } from "./logs.ts";
import { WATCHDOG_PROMPT } from "./prompt.ts";
import { proposeTool, setting } from "./propose.ts";

const CITATION = /\b(router|watchdog|(?:task|trial)_\w+)#(\d{1,9})\b/g;
const MAX_CITATIONS = 20;
const QUOTED_LENGTH = 160;

export function watchdogRole(engine: Pick<Role, "model" | "context">): Role {
  return {
    prompt: WATCHDOG_PROMPT,
    tools: [
      judge,
      overview,
      events,
      triggers,
      setting,
      proposeTool,
      recallTool("Read an event of your own log that was cut."),
    ],
    ...engine,
    facts: async (_db, _session, now) => ({ time: `Time: ${new Date(now).toISOString().slice(0, 16)}Z` }),
    pinned: async (db, _session, through) => [
      {
        title: "The owner's questions, still to be answered",
        entries: await openQuestions(db).where("seq", "<=", through).execute(),
      },
    ],
    isAnswer: () => false,
    wanted: async () => undefined,
    afterTurn,
    // The Watchdog doesn't wait and retry. Its checks go on without the model, and another round always follows.
    async onFailure(tx, session, { cause, needsOwner, final, claimTelling }) {
      if (needsOwner && !final && (await claimTelling()))
        await announce(tx, MAIN_THREAD, `The Watchdog can't use its model. ${cause}`);
      await answer(tx, `I can't answer. ${cause}`);
      await endReviews(tx);
      await rest(tx, session);
    },
    onRecovery: async () => {},
    tell: (tx, _session, text) => announce(tx, MAIN_THREAD, text),
  };
}

async function afterTurn(
  { tx, session, read }: Turn,
  { text, calls, continues, remindedAfter }: TurnEnding,
): Promise<void> {
  if (continues) return;
  const isAsked = await openQuestions(tx.db).where("seq", "<=", read).executeTakeFirst();
  const isReviewing = await tx.db
    .selectFrom("judgements")
    .select("taskId")
    .where("isPending", "=", 1)
    .executeTakeFirst();
  if (calls > 0) return isAsked || isReviewing ? wake(tx, session) : undefined;
  await endReviews(tx);
  if (!isAsked) return;
  const cited = await citationsIn(tx.db, text);
  const missing = cited.filter(({ quote }) => quote === undefined).map(({ name }) => name);
  if ((missing.length > 0 || !text) && remindedAfter === undefined) {
    const reminder = `[Nobody saw that.${text && ` These events don't exist: ${missing.join(", ")}.`} Answer the question.]`;
    await append(tx, session, { kind: "input", source: "reminder", text: reminder }, "waking");
    return;
  }
  const sources = cited.map(({ name, quote }) => `${name}: ${quote ?? "there is no such event"}`).join("\n");
  await answer(tx, `${text || "The model gave no answer."}\n\n${sources || "It cites no event."}`, read);
}

/** Quotes each cited event from the log, so that the owner sees its real text and not the model's version. */
async function citationsIn(db: Db, text: string) {
  const unique = new Map([...text.matchAll(CITATION)].map((match) => [match[0], match]));
  const cited = [];
  for (const [name, session = "", seq] of [...unique.values()].slice(0, MAX_CITATIONS)) {
    const event = await findEvent(db, session, Number(seq));
    cited.push({ name, quote: event && wordsOf(event).replace(/\s+/g, " ").slice(0, QUOTED_LENGTH) });
  }
  return cited;
}

async function answer({ db }: Tx, text: string, through = 2 ** 31 - 1): Promise<void> {
  await db
    .updateTable("questions")
    .set({ answer: text })
    .where("answer", "is", null)
    .where("seq", "<=", through)
    .execute();
}

async function endReviews({ db }: Tx): Promise<void> {
  await db.updateTable("judgements").set({ isPending: 0 }).where("isPending", "=", 1).execute();
}
