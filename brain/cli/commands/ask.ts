import type { Client } from "../../../clients/typescript/client.ts";
import type { WorkResult } from "../../../clients/typescript/types.ts";
import { followWork } from "../../../clients/typescript/work.ts";
import type { ReceiptView } from "../../../common/api/views.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { visibleText } from "../../../common/visible.ts";
import { attach } from "../client/attachments.ts";
import { findBrainAsOwner, LOST } from "../client/connect.ts";
import { placeOf } from "../client/place.ts";
import { aside, progressOf } from "../client/progress.ts";

/** The exit codes with --json. Code 1 is kept for a failure of the command itself. */
const EXIT_CODES: Record<WorkResult["outcome"], number> = { done: 0, failed: 2, cancelled: 3, needs_owner: 4 };

interface AskOptions {
  thread: string;
  wait?: boolean;
  json?: boolean;
  ownerWait?: string;
  folder?: string;
  attach?: string[];
}

const say = (line: string) => console.error(aside(line, process.stderr));

const telling = {
  onLost: () => say(LOST),
  onRest: (task: string) =>
    say(`It waits while a background job runs. Ctrl-C leaves that running, and \`farhand task stop ${task}\` ends it.`),
};

/** JSON.stringify doesn't escape these. Some readers split lines at them, and terminals may treat them as controls. */
const UNSAFE_IN_A_LINE = /[\u007f-\u009f\u2028\u2029]/g;

function printEvent(event: object): void {
  const escaped = (mark: string) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;
  console.log(JSON.stringify(event).replace(UNSAFE_IN_A_LINE, escaped));
}

export async function ask(words: string[], options: AskOptions): Promise<void> {
  const { json, wait = process.stdout.isTTY } = options;
  try {
    const ownerWaitMs = parseOwnerWait(options.ownerWait);
    const client = findBrainAsOwner();
    const receipt = await send(client, words.join(" "), options);
    if (json) printEvent({ type: "sent", ...receipt });
    if (wait) await (json ? printEvents : printReplies)(client, receipt, ownerWaitMs);
    else if (!json) console.error("Sent. The answer will be in `farhand chat`; --wait prints it here.");
  } catch (error) {
    if (json) printEvent({ type: "error", message: messageOf(error) });
    throw error;
  }
}

function parseOwnerWait(seconds: string | undefined): number | undefined {
  if (seconds === undefined) return undefined;
  if (/^\d+$/.test(seconds)) return 1000 * Number(seconds);
  throw new Problem(`--owner-wait can't be "${seconds}".`, "It must be a whole number of seconds.");
}

async function send(client: Client, text: string, { thread, folder, attach: paths = [] }: AskOptions) {
  const place = await placeOf(client, folder);
  const attachments = await attach(client, paths, say);
  const message = { text, thread, ...place, ...(attachments.length > 0 && { attachments }) };
  const receipt = await client.post<ReceiptView>("/v1/messages", message);
  if (receipt.refusal) throw new Problem(receipt.refusal);
  return receipt;
}

async function printEvents(client: Client, receipt: ReceiptView, ownerWaitMs?: number): Promise<void> {
  for await (const event of followWork(client, receipt, { ...telling, ownerWaitMs })) {
    printEvent(event);
    if (event.type === "end") process.exitCode = EXIT_CODES[event.outcome];
  }
}

async function printReplies(client: Client, receipt: ReceiptView, ownerWaitMs = Infinity): Promise<void> {
  const progress = progressOf(receipt.thread);
  for await (const event of followWork(client, receipt, { ...telling, ownerWaitMs })) {
    if (event.type === "end") {
      if (event.outcome === "needs_owner") throw new Problem("The work has not ended, and can't go on without you.");
      return;
    }
    if (event.type === "message") console.log(visibleText(event.text));
    const line = progress(event);
    if (line) say(line);
    if (line && event.type === "task" && event.state === "waiting_user" && !event.awaitsApproval)
      say(`Answer in another terminal: farhand task steer ${event.id} TEXT`);
  }
}
