/** Shows each command as a tool call, with the end of its output. */
import { stripVTControlCharacters } from "node:util";
import type { ToolCallStatus } from "@agentclientprotocol/sdk";
import type { Client } from "../../../clients/typescript/client.ts";
import { readOutput } from "../../../clients/typescript/jobs.ts";
import { patiently, sleep } from "../../../clients/typescript/patience.ts";
import type { JobView } from "../../../common/api/views.ts";
import { codeBlock, literal } from "../../../common/literal.ts";
import { visibleLine } from "../../../common/visible.ts";
import { type Editor, textContent, warn } from "./editor.ts";

/** Each update repeats all the output that is shown, so both its size and its rate are limited. */
const SHOWN_BYTES = 16_000;
const UPDATE_MS = 500;
/** How long the last of the output may take to come from the machine. */
const OUTPUT_WAIT_MS = 10_000;

type Job = Pick<JobView, "id" | "summary" | "state" | "exitCode">;

function statusOf({ state, exitCode }: Job): ToolCallStatus {
  if (state === "queued" || state === "awaiting_approval") return "pending";
  if (state === "running") return "in_progress";
  return state === "exited" && exitCode === 0 ? "completed" : "failed";
}

export class JobCalls {
  readonly #api: Client;
  readonly #editor: Editor;
  /** The jobs that haven't ended, each with the way to stop following its output. */
  readonly #open = new Map<string, AbortController | undefined>();

  constructor(api: Client, editor: Editor) {
    this.#api = api;
    this.#editor = editor;
  }

  async show(job: Job, signal: AbortSignal): Promise<void> {
    const { id: toolCallId } = job;
    const status = statusOf(job);
    const hasEnded = status === "completed" || status === "failed";
    if (!this.#open.has(toolCallId)) {
      this.#open.set(toolCallId, undefined);
      const about = { title: visibleLine(job.summary), rawInput: { command: job.summary } };
      const first = hasEnded ? "in_progress" : status;
      await this.#editor.update({ sessionUpdate: "tool_call", toolCallId, kind: "execute", status: first, ...about });
    } else if (!hasEnded) await this.#editor.update({ sessionUpdate: "tool_call_update", toolCallId, status });

    if (hasEnded) return this.#showEnd(job, signal);
    if (status !== "in_progress" || this.#open.get(toolCallId)) return;
    const stop = new AbortController();
    this.#open.set(toolCallId, stop);
    this.#follow(toolCallId, AbortSignal.any([signal, stop.signal])).catch(warn);
  }

  async #follow(id: string, signal: AbortSignal): Promise<void> {
    const tail = new Tail();
    let isShowing = false;
    const showSoon = async () => {
      isShowing = true;
      while (tail.isUnshown) {
        await sleep(UPDATE_MS, signal);
        await this.#editor.update({ sessionUpdate: "tool_call_update", toolCallId: id, content: tail.content() });
      }
      isShowing = false;
    };
    for await (const piece of readOutput(this.#api, id, { signal })) {
      tail.add(piece);
      if (!isShowing) showSoon().catch(warn);
    }
  }

  async #showEnd(job: Job, signal: AbortSignal): Promise<void> {
    const { id, state, exitCode } = job;
    this.#open.get(id)?.abort();
    this.#open.delete(id);
    const tail = new Tail();
    const remarks = state !== "exited" ? [`Ended as ${state}.`] : exitCode === 0 ? [] : [`Exit code ${exitCode}.`];
    try {
      const get = () => this.#api.get<JobView>(`/v1/jobs/${id}`, { signal });
      const { outputBytes, reason } = await patiently(get, { signal });
      if (reason) remarks.push(literal(reason));
      const from = Math.max(0, outputBytes - SHOWN_BYTES);
      const soon = AbortSignal.any([signal, AbortSignal.timeout(OUTPUT_WAIT_MS)]);
      for await (const piece of readOutput(this.#api, id, { from, follow: false, signal: soon })) tail.add(piece);
    } catch (error) {
      warn(error);
      remarks.push("Its output couldn't be read.");
    }
    if (tail.isCut) remarks.push(`\`farhand job output ${id}\` has the earlier output.`);
    const content = [...tail.content(), ...(remarks.length > 0 ? [textContent(remarks.join(" "))] : [])];
    await this.#editor.update({ sessionUpdate: "tool_call_update", toolCallId: id, status: statusOf(job), content });
  }
}

/** The end of a command's output. */
class Tail {
  #bytes = Buffer.alloc(0);
  isCut = false;
  isUnshown = false;

  add({ data, end }: { data: Uint8Array; end: number }): void {
    this.#bytes = Buffer.concat([this.#bytes, data]).subarray(-SHOWN_BYTES);
    this.isCut = end > this.#bytes.length;
    this.isUnshown = true;
  }

  /** Without colour codes, and with only the last state of a line that was drawn over. */
  content() {
    this.isUnshown = false;
    const lines = stripVTControlCharacters(this.#bytes.toString()).trimEnd().split("\n");
    const text = lines.map((line) => line.split("\r").findLast(Boolean)?.replaceAll("\t", "    ") ?? "").join("\n");
    return text ? [textContent(codeBlock(this.isCut ? `…${text}` : text))] : [];
  }
}
