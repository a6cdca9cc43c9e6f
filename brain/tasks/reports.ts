/** Delivers a task's report to its thread: unchanged where that is enough, and otherwise through the Router. */

import { quoted } from "../../common/literal.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import { asData } from "../threads/as-data.ts";
import { fitsChat } from "../threads/chat-length.ts";
import { alertOwner, announce, postForRouter } from "../threads/notices.ts";
import { getThread } from "../threads/threads.ts";
import { tellRouter } from "../triggers/inbox.ts";
import { getFolder } from "./folder-record.ts";
import { tellFollowers } from "./followers.ts";

const MARK_LENGTH = 40;
const VERBS = { progress: "reports", question: "has a question", done: "is done", failed: "failed" };
const IN_A_CLONE =
  "\n[It worked in a clone. The owner is told separately of any changes, which reach their checkout only once accepted.]";
const AWAITED = "\n[The tasks that wait for it get this report and start by themselves.]";
const AN_OFFER =
  "\n[It worked ahead, unasked. Offer this with reply only if it is of use. Otherwise call nothing, and it is dropped.]";

export async function reportToRouter(
  tx: Tx,
  task: Row<"tasks">,
  status: keyof typeof VERBS,
  text: string,
  isRaw = false,
): Promise<void> {
  const { id, title, threadId, trust, isAhead } = task;
  const heading = `[Task ${id} "${title}" of thread ${threadId} ${VERBS[status]}]`;
  const tell = (aside: string, item: { kind: "report" | "offer"; marks?: string; fallback?: string }) =>
    tellRouter(tx, { ...item, shown: `${heading}\n${asData(trust, text)}${aside}`, threadId, trust, taskId: id });
  if (isAhead) return status === "done" ? tell(AN_OFFER, { kind: "offer" }) : undefined;

  const { isOwners } = await getThread(tx.db, threadId);
  const whole = `${quoted(title)} (${id}) ${VERBS[status]}:\n${text}`;
  // Outsiders aren't shown a failure's cause, raw output or a Worker's thinking, which may describe the owner's
  // machine.
  const isKeptBack = (isRaw || status === "failed") && !isOwners;
  if (isKeptBack) await announce(tx, threadId, whole);
  if (status === "question" && !isOwners) await alertOwner(tx, threadId, `${whole}\nReply \`answer ${id} TEXT\`.`);
  const hasEnded = status === "done" || status === "failed";
  await tellFollowers(tx, task, whole, { isLast: hasEnded });
  if (!isRaw && status !== "failed" && (await needsNoRouter(tx.db, task, whole)))
    return postForRouter(tx, threadId, whole);
  const isInClone = hasEnded && (await getFolder(tx.db, id)).kind === "clone";
  const isAwaited = status === "done" && (await awaitersOf(tx.db, id).executeTakeFirst());
  await tell((isInClone ? IN_A_CLONE : "") + (isAwaited ? AWAITED : ""), {
    kind: "report",
    marks: [id, title, text.slice(0, MARK_LENGTH)].map((mark) => mark.split("\n")[0]).join("\n"),
    fallback:
      status === "done" && !task.owesWord
        ? undefined
        : isKeptBack
          ? `${quoted(title)} ${VERBS[status]}. My owner has the details.`
          : whole,
  });
}

const awaitersOf = (db: Db, id: string) =>
  db
    .selectFrom("taskWaits")
    .innerJoin("tasks", "tasks.id", "taskId")
    .select("taskId")
    .where("earlierId", "=", id)
    .where("startedAt", "is", null)
    .where("endedAt", "is", null);

/**
 * Whether a report fully answers the owner's messages that began and steered its task. It doesn't if the Router may
 * have to combine it with another task's report, judge whether it is worth posting, or keep a promise made since.
 */
async function needsNoRouter(db: Db, task: Row<"tasks">, text: string): Promise<boolean> {
  const { isOwners, style } = await getThread(db, task.threadId);
  const fits = style === "direct" || (style === "chat" && fitsChat(text));
  if (task.routerFollows || task.trust !== "owner" || !isOwners || !fits) return false;

  const causes = await db
    .selectFrom("taskTriggers")
    .innerJoin("triggers", "triggers.id", "triggerId")
    .select(["triggerId", "kind", "threadId", "receivedAt"])
    .where("taskId", "=", task.id)
    .orderBy("receivedAt")
    .execute();
  const [first] = causes;
  if (!first || causes.some(({ kind, threadId }) => kind !== "message" || threadId !== task.threadId)) return false;
  const ids = causes.map(({ triggerId }) => triggerId);
  const related = db.selectFrom("taskTriggers").select("taskId").where("triggerId", "in", ids);
  const ordered = db
    .selectFrom("taskWaits")
    .select("taskId")
    .union(db.selectFrom("taskWaits").select("earlierId as taskId"));
  // A task that had ended before this one began was an earlier step, and the Router has already acted on it.
  const sibling = db
    .selectFrom("tasks")
    .select("id")
    .where("id", "in", related)
    .where("id", "!=", task.id)
    // Tasks that wait for each other are steps of one piece of work, and the last one has the others' reports.
    .where((row) => row.or([row("id", "not in", ordered), row(row.val(task.id), "not in", ordered)]))
    .where((row) => row.or([row("endedAt", "is", null), row("endedAt", ">=", task.createdAt)]));
  const otherMessage = db
    .selectFrom("triggers")
    .select("id")
    .where("receivedAt", ">=", first.receivedAt)
    .where("threadId", "=", task.threadId)
    .where("id", "not in", ids);
  const stillAtIt = db
    .selectFrom("inbox")
    .select("seq")
    .where((row) => row.or([row("triggerId", "in", ids), row("taskId", "in", related)]));
  return (
    !(await stillAtIt.limit(1).executeTakeFirst()) &&
    !(await sibling.limit(1).executeTakeFirst()) &&
    !(await otherMessage.limit(1).executeTakeFirst())
  );
}
