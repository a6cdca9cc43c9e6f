/** Puts an approval to the user if its machine takes answers through the brain, and else says where to answer it. */
import type { PermissionOption } from "@agentclientprotocol/sdk";
import { randomKey } from "../../../clients/typescript/client.ts";
import type { Farhand } from "../../../clients/typescript/farhand.ts";
import { patiently } from "../../../clients/typescript/patience.ts";
import type { ApprovalView } from "../../../common/api/approval-views.ts";
import { howToAnswer } from "../../../common/approval-advice.ts";
import { describeApproval } from "../../../common/approval-text.ts";
import { codeBlock, literal } from "../../../common/literal.ts";
import { needsInWords } from "../../../common/needs.ts";
import { messageOf } from "../../../common/problem.ts";
import { visibleLine } from "../../../common/visible.ts";
import { type Editor, textContent } from "./editor.ts";

const ALLOW: PermissionOption = { optionId: "approve", name: "Allow", kind: "allow_once" };
const FOR_TASK: PermissionOption = { optionId: "task", name: "Allow for this task", kind: "allow_always" };
const DENY: PermissionOption = { optionId: "deny", name: "Deny", kind: "reject_once" };

export class ApprovalCalls {
  readonly #farhand: Farhand;
  readonly #editor: Editor;
  readonly #open = new Map<string, { settled: AbortController; isDenied: boolean }>();

  constructor(farhand: Farhand, editor: Editor) {
    this.#farhand = farhand;
    this.#editor = editor;
  }

  /** Resolves once it is shown, and doesn't wait for the answer. */
  async open(id: string, signal: AbortSignal): Promise<void> {
    if (this.#open.has(id)) return;
    const approval = await patiently(() => this.#farhand.approvals.get(id), { signal });
    if (approval.settledAt || approval.decision) return;
    const state = { settled: new AbortController(), isDenied: false };
    this.#open.set(id, state);
    const toolCall = {
      toolCallId: `approval-${id}`,
      title: visibleLine(`Approval on ${approval.machine} to ${needsInWords(approval.needs)}`),
      kind: "other" as const,
      status: "pending" as const,
      content: [textContent(codeBlock(describeApproval(approval, [])))],
    };
    await this.#editor.update({ sessionUpdate: "tool_call", ...toolCall });
    if (!approval.relayable) return this.#editor.say(`The editor can't answer this approval. ${howToAnswer(approval)}`);

    const wanted = AbortSignal.any([signal, state.settled.signal]);
    const options = approval.kind === "host" ? [ALLOW, FOR_TASK, DENY] : [ALLOW, DENY];
    this.#editor
      .ask({ toolCall, options }, wanted)
      .then(({ outcome }) => {
        const chosen = options.find(({ optionId }) => outcome.outcome === "selected" && outcome.optionId === optionId);
        if (!chosen || wanted.aborted) return;
        state.isDenied = chosen === DENY;
        return this.#answer(approval, chosen, wanted);
      })
      .catch(async (error) => {
        if (wanted.aborted) return;
        await this.#editor.say(`The approval wasn't answered: ${literal(messageOf(error))} ${howToAnswer(approval)}`);
      });
  }

  async settle(id: string): Promise<void> {
    const state = this.#open.get(id);
    if (!state) return;
    this.#open.delete(id);
    state.settled.abort();
    const status = state.isDenied ? "failed" : "completed";
    await this.#editor.update({ sessionUpdate: "tool_call_update", toolCallId: `approval-${id}`, status });
  }

  async #answer({ id }: ApprovalView, chosen: PermissionOption, signal: AbortSignal): Promise<void> {
    const answer = { decision: chosen === DENY ? "deny" : "approve", task: chosen === FOR_TASK || undefined };
    const options = { idempotencyKey: randomKey() };
    await patiently(() => this.#farhand.api.post(`/v1/approvals/${id}`, answer, options), { signal });
  }
}
