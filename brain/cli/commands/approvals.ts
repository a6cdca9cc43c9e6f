import type { ApprovalView } from "../../../common/api/approval-views.ts";
import { howToAnswer } from "../../../common/approval-advice.ts";
import { describeApproval } from "../../../common/approval-text.ts";
import { needsInWords } from "../../../common/needs.ts";
import { visibleLine } from "../../../common/visible.ts";
import { findBrain } from "../client/connect.ts";
import { resolveId } from "../client/resolve-id.ts";

export async function approvals({ json }: { json?: boolean }): Promise<void> {
  const items = await findBrain().list<ApprovalView>("/v1/approvals");
  items.sort((a, b) => a.askedAt.localeCompare(b.askedAt));
  const advice = (item: ApprovalView) =>
    item.decision ? `Your answer is on its way to ${item.machine}.` : howToAnswer(item);
  if (json) console.log(JSON.stringify({ items }));
  else
    console.log(
      items.map((item) => describeApproval(item, [advice(item)])).join("\n\n") || "Nothing is waiting for approval.",
    );
}

export async function answer(given: string | undefined, decision: "approve" | "deny", task?: boolean): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "approval", given);
  const path = `/v1/approvals/${encodeURIComponent(id)}`;
  const { job, machine, needs } = await client.post<ApprovalView>(path, { decision, task });
  const verdict = `${task ? "the task of " : ""}${job} may${decision === "deny" ? " not" : ""} ${needsInWords(needs)}`;
  console.log(visibleLine(`Telling ${machine}, as soon as it is online, that ${verdict}.`));
}
