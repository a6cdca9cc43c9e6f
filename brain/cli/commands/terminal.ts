/**
 * A live terminal on a machine. Keys are sent as input jobs, so they arrive once, in order, and subject to the policy.
 */

import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../../clients/typescript/client.ts";
import { Unreachable } from "../../../clients/typescript/errors.ts";
import type { JobView } from "../../../common/api/views.ts";
import { MAX_TERMINAL_SIZE } from "../../../common/limits.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { SHELL_LINE } from "../../../common/shell-line.ts";
import { watchApprovals } from "../client/approval-watch.ts";
import { findBrain } from "../client/connect.ts";
import { copyOutput, endAs, say, sayIfHeld, untilEnded, untilRunning } from "../client/follow-job.ts";
import { resolveId } from "../client/resolve-id.ts";

/** Ctrl-], as in telnet. */
const DETACH_KEY = 0x1d;
const REPLAYED_BYTES = 32 * 1024;
const MAX_UNSENT_BYTES = 512 * 1024;
const LAST_KEYS_MS = 2000;
/** Leaves the alternate screen, shows the cursor, and turns off mouse reports and bracketed paste. */
const PLAIN_MODES = "\x1b[?47l\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1006l\x1b[?2004l\x1b[0m";

export async function shell(
  machine: string,
  { secret, port, ...options }: { port?: number[]; cwd?: string; secret?: string[]; profile?: string },
) {
  if (!process.stdin.isTTY) throw new Problem("A shell needs a terminal.", "From a script, use `farhand run`.");
  const client = findBrain();
  const body = { ...options, secrets: secret, ports: port, machine, command: SHELL_LINE, pty: true };
  await attachTo(client, await client.post<JobView>("/v1/jobs", body));
}

export async function attach(given: string | undefined): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "open-job", given);
  await attachTo(client, await client.get<JobView>(`/v1/jobs/${encodeURIComponent(id)}`));
}

async function attachTo(client: Client, known: JobView): Promise<void> {
  const watched = new Set([known.id]);
  void watchApprovals(client, known.scope, watched, say);
  if (known.state === "queued") await sayIfHeld(client, known);
  const job = await untilRunning(client, known.id);
  if (!job.endedAt && process.stdin.isTTY) {
    say(`Attached to ${job.id}. Ctrl-] detaches, and leaves it running.`);
    forwardKeys(client, job, watched);
  }
  await copyOutput(client, job.id, { from: Math.max(0, job.outputBytes - REPLAYED_BYTES) });
  endAs(await untilEnded(client, job));
  process.exit();
}

function forwardKeys(client: Client, { id }: JobView, watched: Set<string>): void {
  const { stdin, stdout } = process;
  let unsent = Buffer.alloc(0);
  let isResized = true;
  let sending: Promise<void> | undefined;

  /** Sends input or a resize to the job. Returns the reason if that failed. */
  async function carry(route: string, body: object): Promise<string | undefined> {
    let carrier = await client.post<JobView>(`/v1/jobs/${id}/${route}?wait=2`, body);
    if (!carrier.endedAt) {
      watched.add(carrier.id);
      await sayIfHeld(client, carrier);
      carrier = await untilEnded(client, carrier);
      watched.delete(carrier.id);
    }
    return carrier.state === "exited" ? undefined : carrier.reason;
  }

  async function sendAll(): Promise<void> {
    while (isResized || unsent.length > 0) {
      if (isResized) {
        isResized = false;
        const [columns, rows] = [stdout.columns, stdout.rows].map((size) => Math.min(size, MAX_TERMINAL_SIZE));
        // Ignore failures: a command on pipes has no size, and an unreachable brain will get the next resize.
        await carry("resize", { columns, rows }).catch(() => {});
        continue;
      }
      const keys = unsent;
      unsent = Buffer.alloc(0);
      const refusal = await carry("input", { text: keys.toString("base64"), encoding: "base64" }).catch(
        async (error) => {
          if (!(error instanceof Unreachable)) return messageOf(error);
          // The brain wasn't reached, so send these keys again with whatever was typed since.
          unsent = Buffer.concat([keys, unsent]);
          return sleep(500, undefined);
        },
      );
      if (refusal) say(`Input was not delivered. ${refusal}`);
    }
    sending = undefined;
  }

  const send = () => {
    sending ??= Promise.resolve().then(sendAll);
  };

  async function detach(): Promise<void> {
    stdin.pause();
    await Promise.race([sending, sleep(LAST_KEYS_MS)]);
    say(`Detached. It goes on: \`farhand job attach ${id}\` comes back, and \`farhand job stop ${id}\` ends it.`);
    process.exit(0);
  }

  process.on("exit", () => stdout.isTTY && stdout.write(PLAIN_MODES));
  stdout.on("resize", () => {
    isResized = true;
    send();
  });
  stdin.setRawMode(true).on("data", (keys: Buffer) => {
    const end = keys.indexOf(DETACH_KEY);
    if (unsent.length < MAX_UNSENT_BYTES) unsent = Buffer.concat([unsent, end < 0 ? keys : keys.subarray(0, end)]);
    else say("Too much is waiting to be sent, so that input was dropped.");
    send();
    if (end >= 0) void detach();
  });
  send();
}
