import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../../clients/typescript/client.ts";
import type { ApprovalView } from "../../../common/api/approval-views.ts";
import { howToAnswer } from "../../../common/approval-advice.ts";
import { needsInWords } from "../../../common/needs.ts";

const POLL_MS = 1000;

/** Prints each approval that the jobs wait for, once, with how to answer it. It doesn't keep the process alive. */
export async function watchApprovals(client: Client, scope: string, jobs: Set<string>, say: (line: string) => void) {
  const told = new Set<string>();
  for (;;) {
    await sleep(POLL_MS, undefined, { ref: false });
    // Ignore failures: the code that follows the job's output already reports an unreachable brain.
    const open = await client.list<ApprovalView>(`/v1/approvals?scope=${scope}`).catch(() => []);
    for (const approval of open.filter(({ id, job }) => jobs.has(job) && !told.has(id))) {
      told.add(approval.id);
      say(`${approval.job} is waiting for approval to ${needsInWords(approval.needs)}.\n${howToAnswer(approval)}`);
    }
  }
}
