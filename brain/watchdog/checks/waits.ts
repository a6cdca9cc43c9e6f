/** Waits that have gone on for too long. */

import { quoted } from "../../../common/literal.ts";
import { withCutSaid } from "../../../common/summary.ts";
import { HOUR_MS, MINUTE_MS } from "../../../common/time.ts";
import { timeIn } from "../../../common/zoned-time.ts";
import { ownersZone } from "../../store/time-zone.ts";
import { troubleOfSource } from "../../triggers/source-health.ts";
import { type Check, type Finding, lastInstruction, nameOf } from "../finding.ts";

/** A post that failed once is retried well within this time. */
const LEAST_POST_AGE_MS = 5000;
const SILENCE = { leastMs: HOUR_MS, timesExpected: 5 };

export const stuckOutbox: Check = async ({ db, now }) => {
  const oldest = await db
    .selectFrom("outbox")
    .innerJoin("threads", "threads.id", "threadId")
    .select((row) => ["source", row.fn.min("outbox.id").as("id"), row.fn.min("createdAt").as("since")])
    .where("state", "=", "waiting")
    .groupBy("source")
    .execute();
  const zone = await ownersZone(db);
  return oldest
    .filter(({ since }) => now - since >= LEAST_POST_AGE_MS)
    .map(({ source, id, since }) => ({
      ...{ key: `outbox ${source}`, kind: "outbox", snapshot: String(id) },
      text: `Posts to ${source} have been waiting since ${timeIn(since, zone)}. The brain's log says why.`,
    }));
};

export const downSources: Check = async ({ db }) => {
  const findings: Finding[] = [];
  for (const { source } of await db.selectFrom("sourceState").select("source").where("key", "=", "trouble").execute()) {
    const trouble = await troubleOfSource(db, source);
    const text = `The source ${source} is down: ${trouble?.cause}`;
    if (trouble)
      findings.push({ key: `source ${source}`, kind: "source", text, snapshot: String(trouble.since), isKnown: true });
  }
  return findings;
};

export const absentMachines: Check = async ({ db, now, offlineHours }) => {
  const longAgo = Math.floor(now - offlineHours * HOUR_MS);
  const absent = await db
    .selectFrom("tasks")
    .innerJoin("machines", "machines.id", "machineId")
    .select(["name", "presenceAt"])
    .distinct()
    .where("endedAt", "is", null)
    .where("tasks.state", "=", "waiting_machine")
    .where("linkId", "is", null)
    .where("isAhead", "=", 0)
    .where("presenceAt", "<=", longAgo)
    .where("createdAt", "<=", longAgo)
    .execute();
  const zone = await ownersZone(db);
  return absent.map(({ name, presenceAt }) => ({
    ...{ key: `machine ${name}`, kind: "machine" },
    text: `Work is waiting for ${name}, which has been offline since ${timeIn(presenceAt, zone)}.`,
  }));
};

/** Finds jobs that have printed nothing for too long. Time that their machine was offline or asleep doesn't count. */
export const silentJobs: Check = async ({ db, now }) => {
  const running = await db
    .selectFrom("awaitedJobs")
    .innerJoin("jobs", "jobs.id", "jobId")
    .innerJoin("machines", "machines.id", "jobs.machineId")
    .innerJoin("tasks", "tasks.id", "taskId")
    .select(["jobId", "tasks.id", "title", "summary", "expectedMs", "jobs.startedAt", "outputAt", "presenceAt"])
    .where("jobs.state", "=", "running")
    .where("tasks.state", "=", "working")
    .where("background", "=", 0)
    .where("linkId", "is not", null)
    .execute();
  const findings: Finding[] = [];
  for (const { jobId, summary, expectedMs, startedAt, outputAt, presenceAt, ...task } of running) {
    // A message to the task restarts the count, because it may have said to let the job run.
    const told = await lastInstruction(db, task.id);
    const silentMs = now - Math.max(startedAt ?? now, outputAt ?? 0, presenceAt, told.at);
    const limitMs = Math.max(SILENCE.leastMs, (expectedMs ?? Number.POSITIVE_INFINITY) * SILENCE.timesExpected);
    if (silentMs < limitMs) continue;
    const silence = `has printed nothing for ${Math.floor(silentMs / MINUTE_MS)} minutes`;
    findings.push({
      ...{ key: `job ${jobId} ${told.seq}`, kind: "job", session: task.id, job: jobId, instruction: told.seq },
      text: `${nameOf(task)} waits for ${quoted(withCutSaid(summary))} (${jobId}), which ${silence}.`,
      repairs: ["nudge", "stop_job"],
      nudge: `${jobId} ${silence}. Find out whether it hangs, and stop it if so.`,
      measure: { value: silentMs, margin: limitMs },
    });
  }
  return findings;
};
