import type { Client } from "../../../clients/typescript/client.ts";
import type { JobView } from "../../../common/api/views.ts";
import { EXIT_BROKEN_PIPE } from "../../../common/command-line.ts";
import { codeOf, messageOf, Problem } from "../../../common/problem.ts";
import { shellWord } from "../../../common/shell-word.ts";
import { watchApprovals } from "../client/approval-watch.ts";
import { findBrain } from "../client/connect.ts";
import { copyOutput, endAs, say, sayIfHeld, untilEnded, untilRunning } from "../client/follow-job.ts";

const EXIT_INTERRUPTED = 130;

interface Options {
  cwd?: string;
  pty?: boolean;
  input?: boolean;
  timeout?: string;
  secret?: string[];
  profile?: string;
  port?: number[];
}

/** One word is a shell line. Several are a program and its arguments, and reach it exactly as given. */
function shellLine(words: string[]): string {
  return words.length === 1 ? words.join("") : words.map(shellWord).join(" ");
}

export async function run(
  machine: string,
  words: string[],
  { timeout, secret, port, ...options }: Options,
): Promise<void> {
  if (timeout !== undefined && !/^[1-9]\d*$/.test(timeout))
    throw new Problem(`--timeout can't be "${timeout}".`, "It must be a whole number of seconds.");
  const client = findBrain();
  const body = {
    ...options,
    secrets: secret,
    ports: port,
    machine,
    command: shellLine(words),
    timeout: timeout && Number(timeout),
  };
  const job = await client.post<JobView>("/v1/jobs", body);
  const { id, scope } = job;
  const watched = new Set([id]);
  void watchApprovals(client, scope, watched, say);
  stopOnInterrupt(client, id);
  stopWhenUnread(client, id);
  if (options.input) {
    forwardInput(client, id, watched).catch((error) => {
      // Standard input is closed below, once the command has ended.
      if (codeOf(error) !== "ERR_STREAM_PREMATURE_CLOSE") say(`Can't send input: ${messageOf(error)}`);
    });
  }

  await sayIfHeld(client, job, "; Ctrl-C withdraws it");
  await copyOutput(client, id);
  endAs(await untilEnded(client, job));
  if (options.input) process.stdin.destroy();
}

function stopOnInterrupt(client: Client, id: string): void {
  const interrupted = () => {
    if (process.exitCode === EXIT_INTERRUPTED) process.exit();
    process.exitCode = EXIT_INTERRUPTED;
    client.post(`/v1/jobs/${id}/stop`).then(
      () => say(`Stopping ${id}. Press Ctrl-C again to leave without waiting for that.`),
      (error) => say(`${id} was not stopped: ${messageOf(error)}`),
    );
  };
  process.on("SIGINT", interrupted).on("SIGTERM", interrupted);
}

/** Stops the job when its output is no longer read, as happens to a local command in `yes | head`. */
function stopWhenUnread(client: Client, id: string): void {
  process.stdout.removeAllListeners("error").on("error", () => {
    client
      .post(`/v1/jobs/${id}/stop`)
      .catch((error) => say(`${id} was not stopped: ${messageOf(error)}`))
      .finally(() => process.exit(EXIT_BROKEN_PIPE));
  });
}

async function forwardInput(client: Client, id: string, watched: Set<string>): Promise<void> {
  await untilRunning(client, id);

  /** Returns whether the command still takes input. */
  async function send(body: object): Promise<boolean> {
    if ((await client.get<JobView>(`/v1/jobs/${id}`)).endedAt) return false;
    let carrier = await client.post<JobView>(`/v1/jobs/${id}/input?wait=1`, body);
    watched.add(carrier.id);
    if (!carrier.endedAt) carrier = await untilEnded(client, carrier);
    watched.delete(carrier.id);
    if (carrier.state !== "exited") say(`Input was not delivered. ${carrier.reason ?? ""}`);
    return carrier.state === "exited";
  }

  for await (const chunk of process.stdin) {
    if (!(await send({ text: chunk.toString("base64"), encoding: "base64" }))) return;
  }
  await send({ close: true });
}
