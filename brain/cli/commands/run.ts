import { createInterface } from "node:readline";
import { EXIT_BROKEN_PIPE } from "../../../common/command-line.ts";
import { codeOf, messageOf, Problem } from "../../../common/problem.ts";
import { visibleText } from "../../../common/visible.ts";
import type { JobView, MachineView, OutputLine } from "../../api/views.ts";
import { watchApprovals } from "../client/approval-watch.ts";
import { type Client, connect, patiently, Unreachable } from "../client/client.ts";

/** As with ssh, for every end that has no exit code of the command's own. */
const EXIT_NO_CODE = 255;
const EXIT_INTERRUPTED = 130;
const QUIET_WAIT_SECONDS = 20;

interface Options {
  cwd?: string;
  pty?: boolean;
  input?: boolean;
  timeout?: string;
  secret?: string[];
  profile?: string;
}

const say = (line: string) => console.error(`farhand: ${visibleText(line)}`);

/** One word is a shell line. Several are a program and its arguments, and reach it exactly as given. */
function shellLine(words: string[]): string {
  const quoted = (word: string) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return words.length === 1 ? words.join("") : words.map(quoted).join(" ");
}

export async function run(machine: string, words: string[], { timeout, secret, ...options }: Options): Promise<void> {
  if (timeout !== undefined && !/^[1-9]\d*$/.test(timeout))
    throw new Problem(`--timeout can't be "${timeout}".`, "It must be a whole number of seconds.");
  const client = connect();
  const body = { ...options, secrets: secret, machine, command: shellLine(words), timeout: timeout && Number(timeout) };
  const { id, scope } = await client.post<JobView>("/v1/jobs", body);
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

  const machines = await patiently(() => client.list<MachineView>("/v1/machines"), say);
  if (machines.some(({ name, online }) => name === machine && !online)) {
    say(`${machine} is offline. ${id} runs when it is back; Ctrl-C withdraws it.`);
  } else if (machines.some(({ name, paused }) => name === machine && paused)) {
    say(`${machine} is paused. ${id} runs after \`farhand-daemon resume\` there; Ctrl-C withdraws it.`);
  }
  await copyOutput(client, id);

  let job: JobView;
  do job = await patiently(() => client.get<JobView>(`/v1/jobs/${id}?wait=${QUIET_WAIT_SECONDS}`), say);
  while (!job.endedAt);
  if (job.state !== "exited")
    say(`${id} ${job.state === "failed" || job.state === "expired" ? "" : "was "}${job.state}. ${job.reason ?? ""}`);
  else if (job.reason) say(job.reason);
  process.exitCode ??= job.exitCode ?? EXIT_NO_CODE;
  if (options.input) process.stdin.destroy();
}

/** Resumes by offset, so nothing is missed or repeated when the brain restarts. */
async function copyOutput(client: Client, id: string): Promise<void> {
  let offset = 0;
  await patiently(async (reached) => {
    const response = await client.stream(`/v1/jobs/${id}/output?follow=true&format=ndjson&offset=${offset}`);
    reached();
    // A command may be silent for any length of time. TCP notices a brain that has gone.
    response.socket.setTimeout(0).setKeepAlive(true, 15_000);
    try {
      for await (const line of createInterface({ input: response })) {
        const piece: OutputLine = JSON.parse(line);
        const data = Buffer.from(piece.data, "base64");
        if (piece.offset > offset) say(`[${piece.offset - offset} bytes dropped]`);
        offset = piece.offset + data.length;
        if (!process.stdout.write(data)) await new Promise((drained) => process.stdout.once("drain", drained));
      }
    } catch (error) {
      throw new Unreachable(client.url, error);
    }
  }, say);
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

/** A local command ends when its reader does, as in `yes | head`, and so does this one. */
function stopWhenUnread(client: Client, id: string): void {
  process.stdout.removeAllListeners("error").on("error", () => {
    client
      .post(`/v1/jobs/${id}/stop`)
      .catch((error) => say(`${id} was not stopped: ${messageOf(error)}`))
      .finally(() => process.exit(EXIT_BROKEN_PIPE));
  });
}

async function forwardInput(client: Client, id: string, watched: Set<string>): Promise<void> {
  let job: JobView;
  do job = await patiently(() => client.get<JobView>(`/v1/jobs/${id}?wait=0.05`), say);
  while (job.state !== "running" && !job.endedAt);

  /** Returns whether the command still takes input. */
  async function send(body: object): Promise<boolean> {
    if ((await client.get<JobView>(`/v1/jobs/${id}`)).endedAt) return false;
    let carrier = await client.post<JobView>(`/v1/jobs/${id}/input?wait=1`, body);
    watched.add(carrier.id);
    while (!carrier.endedAt)
      carrier = await patiently(() => client.get<JobView>(`/v1/jobs/${carrier.id}?wait=${QUIET_WAIT_SECONDS}`), say);
    watched.delete(carrier.id);
    if (carrier.state !== "exited") say(`Input was not delivered. ${carrier.reason ?? ""}`);
    return carrier.state === "exited";
  }

  for await (const chunk of process.stdin) {
    if (!(await send({ text: chunk.toString("base64"), encoding: "base64" }))) return;
  }
  await send({ close: true });
}
