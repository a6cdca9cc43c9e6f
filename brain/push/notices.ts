/** Which entries of the feed are worth a notification, and what it says. */
import type { FeedEntry } from "../../common/api/feed-views.ts";
import { isHostNeed, needsInWords } from "../../common/needs.ts";
import { HOUR_MS } from "../../common/time.ts";
import { needsOf, openApprovals } from "../machines/approvals.ts";
import { getSession } from "../sessions/sessions.ts";
import type { Db } from "../store/store.ts";
import { openTasks } from "../tasks/tasks.ts";
import { MAIN_THREAD } from "../threads/threads.ts";
import { alertText, repairsOf } from "../watchdog/incidents.ts";
import { lastLook } from "../watchdog/silence.ts";

export const HOME_VIEW = "#/";
/**
 * The limit for incidents of one kind, such as repeated crashes. Further ones notify only if they last and escalate.
 */
const MAX_INCIDENTS_AN_HOUR = 3;

export interface Notice {
  /** Two notices with the same item and version count as duplicates. */
  version: string;
  title: string;
  body: string;
  view: string;
}

export interface Change {
  item: string;
  /** Left out when the item no longer needs the owner. */
  notice?: Notice;
  /** Set if the item may need the owner again at once. It should then not cause a second notification. */
  mayFlap?: boolean;
}

type Entry<Type> = Extract<FeedEntry, { type: Type }>;

export async function changeOf(db: Db, entry: FeedEntry): Promise<Change | undefined> {
  if (entry.type === "task") return taskChange(db, entry);
  if (entry.type === "approval") return approvalChange(db, entry);
  if (entry.type === "incident") return incidentChange(db, entry);
  if (entry.type === "message" && entry.thread === MAIN_THREAD) return routersQuestion(db, entry);
  return undefined;
}

async function taskChange(db: Db, entry: Entry<"task">): Promise<Change> {
  const { id, title, state, note = "" } = entry;
  const heading = await taskHeading(db, entry);
  if (!heading) return { item: id };
  return { item: id, notice: { version: state, title: `${heading}: ${title}`, body: note, view: `#/tasks/${id}` } };
}

async function taskHeading(db: Db, { id, state, awaitsApproval }: Entry<"task">): Promise<string | undefined> {
  if (!["waiting_user", "paused", "done", "failed"].includes(state) || awaitsApproval) return undefined;
  const task = await db.selectFrom("tasks").select("isAhead").where("id", "=", id).executeTakeFirst();
  if (!task || task.isAhead) return undefined;
  if (state === "waiting_user") return "Question";
  if (state === "failed") return "Failed";
  // A paused task resumes by itself unless its session is paused too.
  if (state === "paused") return (await getSession(db, id)).state === "paused" ? "Paused" : undefined;
  // In a chain of tasks that wait for each other, only the last one reports the result.
  const later = db.selectFrom("taskWaits").select("taskId").where("earlierId", "=", id);
  return (await openTasks(db).select("id").where("id", "in", later).executeTakeFirst()) ? undefined : "Done";
}

async function approvalChange(db: Db, { id, scope, needs }: Entry<"approval">): Promise<Change> {
  // Several commands of one task may ask for the same host.
  const item = needs.some(isHostNeed) ? `${scope} ${needs[0]}` : id;
  const asking = openApprovals(db).select(["needs", "summary", "name"]).where("approvals.id", "=", id);
  const approval = await asking.executeTakeFirst();
  if (!approval) return { item };
  const body = `Asks to ${needsInWords(needsOf(approval))}:\n${approval.summary}`;
  return { item, notice: { version: "", title: `Approval on ${approval.name}`, body, view: `#/approvals/${id}` } };
}

async function incidentChange(db: Db, { id, state }: Entry<"incident">): Promise<Change | undefined> {
  if ((await lastLook(db))?.isQuiet) return undefined;
  const incident = await db.selectFrom("incidents").selectAll().where("id", "=", id).executeTakeFirst();
  // A task that was paused has a notification of its own.
  if (!incident || repairsOf(incident).some((repair) => repair.startsWith("pause"))) return undefined;
  if (state === "closed") return { item: id, mayFlap: true };
  const earlier = await db
    .selectFrom("incidents")
    .select("id")
    .where("kind", "=", incident.kind)
    .where((row) => row.between("closedAt", incident.openedAt - HOUR_MS, incident.openedAt))
    .limit(MAX_INCIDENTS_AN_HOUR)
    .execute();
  if (state === "open" && earlier.length === MAX_INCIDENTS_AN_HOUR) return undefined;
  return { item: id, notice: { version: "", title: "Watchdog", body: alertText(incident), view: "#/watchdog" } };
}

/** The Router has no tool for asking, so a message counts as a question if it ends with a question mark. */
async function routersQuestion(db: Db, { from, text, cursor, at }: Entry<"message">): Promise<Change | undefined> {
  const item = "conversation";
  if (from === "user") return { item };
  if (!/[?？؟]$/.test(text.trim())) return undefined;
  // The Router is probably relaying a task's question or result, which has its own notification.
  const reporting = db
    .selectFrom("tasks")
    .select("id")
    .where((row) => row.or([row("state", "=", "waiting_user"), row("endedAt", ">", Date.parse(at) - 60_000)]));
  if (await reporting.limit(1).executeTakeFirst()) return undefined;
  return { item, notice: { version: String(cursor), title: "Question", body: text, view: HOME_VIEW } };
}
