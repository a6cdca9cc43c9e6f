import { StringDecoder } from "node:string_decoder";
import type { Client } from "../../../clients/typescript/client.ts";
import { carryOutVerdict } from "../../../clients/typescript/jobs.ts";
import type { JobView } from "../../../common/api/views.ts";
import { visibleText } from "../../../common/visible.ts";
import { watchApprovals } from "../client/approval-watch.ts";
import { findBrain } from "../client/connect.ts";
import { copyOutput, endAs, say, sayIfHeld, sayingIfLost, untilEnded } from "../client/follow-job.ts";
import { resolveId } from "../client/resolve-id.ts";
import { taskPath } from "./tasks.ts";

async function watch(client: Client, job: JobView): Promise<void> {
  void watchApprovals(client, job.scope, new Set([job.id]), say);
  await sayIfHeld(client, job);
}

export async function diff(given: string | undefined, { stat = false } = {}): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "changed-task", given);
  const job = await client.post<JobView>(`${taskPath(id)}/diff?stat=${stat}`);
  await watch(client, job);
  // Escape control characters, so that the changes under review can't redraw the screen.
  const decoder = new StringDecoder();
  const shown = (data: Uint8Array) => (process.stdout.isTTY ? visibleText(decoder.write(data)) : data);
  await copyOutput(client, job.id, { shown });
  endAs(await untilEnded(client, job));
}

export async function giveVerdict(
  given: string | undefined,
  verdict: string,
  { into, markers, paths }: { into?: string; markers?: boolean; paths?: string[] },
): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, verdict === "undo" ? "applied-task" : "task-to-review", given);
  const onJob = (job: JobView) => watch(client, job);
  const { changes } = await carryOutVerdict(client, id, verdict, { into, markers, paths, onJob, ...sayingIfLost });
  if (verdict === "resolve")
    return console.log(`${id} is resolving its conflicts. You are told when it can be accepted.`);
  console.log(visibleText(changes?.outcome ?? `${id} has no changes.`));
}
