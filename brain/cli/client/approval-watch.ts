import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../../clients/typescript/client.ts";
import type { ApprovalView } from "../../../common/api/approval-views.ts";
import { howToAnswer } from "../../../common/approval-advice.ts";
import { needsInWords } from "../../../common/needs.ts";

const POLL_MS = 1000;

/** Says once what each of the jobs waits for and where to answer. It never keeps the command from ending. */
export async function watchApprovals(client: Client, scope: string, jobs: Set<string>, say: (line: string) => void) {
  const told = new Set<string>();
  for (;;) {
    await sleep(POLL_MS, undefined, { ref: false });
    // Whoever follows the job's output says that the brain is away.
    const open = await client.list<ApprovalView>(`/v1/approvals?scope=${scope}`).catch(() => []);
    for (const approval of open.filter(({ id, job }) => jobs.has(job) && !told.has(id))) {
      told.add(approval.id);
      say(`${approval.job} is waiting for approval to ${needsInWords(approval.needs)}.\n${howToAnswer(approval)}`);
    }
  }
}
