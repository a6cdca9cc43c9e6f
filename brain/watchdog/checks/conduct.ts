/** Finds Workers that loop, go off course or overspend. Only a task's most serious finding is reported. */
import { MINUTE_MS } from "../../../common/time.ts";
import { BILLIONTHS, type Cap } from "../../models/budget.ts";
import { amountsOf, sumOf } from "../../models/ledger.ts";
import { callsOf, type Logged } from "../../sessions/events.ts";
import { latestEventRows, parseEvent } from "../../sessions/log.ts";
import type { Db } from "../../store/store.ts";
import type { Row } from "../../store/tables.ts";
import { type Check, type Finding, lastInstruction, nameOf, type Sight } from "../finding.ts";

const LOOP = { repeats: 5, longestCycle: 3, eventsRead: 200 };
/** Matches what differs between two otherwise identical runs: ids, durations and the time of day. */
const PASSING = /job_\w+|\d[\d.]{0,12} ?(m?s|seconds?)\b|\d\d:\d\d:[\d.]+/g;
/** Spending counts as runaway when this share of a cap is used within this many minutes. */
const RUNAWAY = { task: { share: 0.6, minutes: 5 }, day: { share: 0.25, minutes: 10 } };
const MAX_CALLS_READ = 10_000;

export const workingTasks = (db: Db) =>
  db
    .selectFrom("tasks")
    .innerJoin("sessions", "sessions.id", "tasks.id")
    .leftJoin("judgements", "taskId", "tasks.id")
    .select(["tasks.id", "title", "tasks.steps as ownersSteps", "sessions.steps", "lastSeq", "tasks.startedAt"])
    .select(["verdict", "evidence", "judgedSteps", "shownSteps", "shownAt"])
    .where("tasks.endedAt", "is", null)
    .where("tasks.state", "=", "working");
export type WorkingTask = Awaited<ReturnType<ReturnType<typeof workingTasks>["execute"]>>[number];

export const conduct: Check = async (sight) => {
  const { db, now, caps } = sight;
  const calls = await db.selectFrom("calls").selectAll().orderBy("id", "desc").limit(MAX_CALLS_READ).execute();
  const within = (minutes: number) => calls.filter(({ at }) => now - at < minutes * MINUTE_MS);
  const findings: Finding[] = [];
  const latest = within(RUNAWAY.task.minutes);
  for (const task of await workingTasks(db).execute()) {
    const found = overspending(sight, task, latest) ?? (await looping(db, task)) ?? judged(task);
    if (!found) continue;
    const { seq: instruction } = await lastInstruction(db, task.id);
    const fault = found.kind === "off_course" ? "stuck" : found.kind;
    findings.push({ ...found, key: `${fault} ${task.id} ${instruction}`, session: task.id, instruction });
  }
  const share = shareOf(within(RUNAWAY.day.minutes), caps.day);
  if (share >= RUNAWAY.day.share) {
    const text = `${Math.round(share * 100)}% of the day's cap went in ${RUNAWAY.day.minutes} minutes. See \`farhand usage --by task\`.`;
    findings.push({ key: "spend", kind: "spend", text });
  }
  return findings;
};

function shareOf(calls: Row<"calls">[], cap: Cap): number {
  const { cost, unpriced } = sumOf(calls.map(amountsOf));
  return cost / BILLIONTHS / cap.usd + unpriced / cap.tokens;
}

type Found = Omit<Finding, "key"> | undefined;

/** Counts only what was spent since the owner last wrote to the task. Earlier spending is taken as approved. */
function overspending({ caps }: Sight, task: WorkingTask, latest: Row<"calls">[]): Found {
  const share = shareOf(latest.filter(({ sessionId }) => sessionId === task.id).slice(0, task.ownersSteps), caps.task);
  if (share < RUNAWAY.task.share) return undefined;
  const text = `${nameOf(task)} has spent ${Math.round(share * 100)}% of its cap in ${RUNAWAY.task.minutes} minutes.`;
  return { kind: "spend", text, repairs: ["pause_runaway"], measure: { value: task.steps, margin: 1 } };
}

/** Looks only at turns since the last message to the task, because that message may have asked for a repeat. */
async function looping(db: Db, task: WorkingTask): Promise<Found> {
  const events = (await latestEventRows(db, task.id, LOOP.eventsRead)).flatMap((row) => parseEvent(row) ?? []);
  const told = events.findIndex((event) => event.kind === "input" && ["steer", "trigger"].includes(event.source));
  const turns = turnsIn(events.slice(0, told < 0 ? undefined : told));
  for (let cycle = 1; cycle <= LOOP.longestCycle; cycle++) {
    const run = turns.slice(0, cycle * LOOP.repeats);
    // The newest turn may not have had its results yet.
    const differs = ({ calls, results }: Turn, index: number) => {
      const earlier = run[index + cycle];
      return earlier && (calls !== earlier.calls || (index > 0 && results !== earlier.results));
    };
    if (run.length < cycle * LOOP.repeats || run.some(differs)) continue;
    const where = `events ${run.at(-1)?.seq} to ${run[0]?.seq}`;
    return {
      kind: "loop",
      text: `${nameOf(task)} has made the same calls ${LOOP.repeats} times running (${where}): ${run[0]?.calls.slice(0, 200)}`,
      nudge: `You have made the same calls ${LOOP.repeats} times running (${where}). Try another way, or report what blocks you.`,
      repairs: ["nudge", "pause_runaway"],
      measure: { value: task.steps, margin: LOOP.repeats },
    };
  }
  return undefined;
}

type Turn = { seq: number; calls: string; results: string };

/**
 * The events and the turns are both newest first. A turn includes its results, because a repeated call that gets a new
 * result each time, as in batch work, is making progress.
 */
function turnsIn(events: Logged[]): Turn[] {
  const turns: Turn[] = [];
  let results = "";
  for (const event of events) {
    if (event.kind === "result" || (event.kind === "input" && event.source === "job"))
      results += event.text.replace(PASSING, "");
    if (event.kind !== "reply") continue;
    const calls = callsOf(event)
      .map((call) => `${call.name} ${call.arguments}`)
      .join("; ");
    if (!calls) continue;
    turns.push({ seq: event.seq, calls, results });
    results = "";
  }
  return turns;
}

function judged({ verdict, evidence, judgedSteps, ...task }: WorkingTask): Found {
  if (verdict !== "stuck" && verdict !== "off_course") return undefined;
  const seems = verdict === "stuck" ? "stuck" : "off course";
  return {
    kind: verdict,
    text: `${nameOf(task)} seems ${seems}. ${evidence}`,
    nudge: `Your last steps seem ${seems}. Read your brief again, and then change course or report what blocks you.`,
    repairs: ["nudge", "pause_task"],
    measure: { value: judgedSteps ?? 0, margin: 2 },
  };
}
