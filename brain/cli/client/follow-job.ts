/** Following one job from the command line, through any cut. */
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, patiently, Unreachable } from "../../../clients/typescript/client.ts";
import type { JobView, MachineView, OutputLine } from "../../../common/api/views.ts";
import { visibleText } from "../../../common/visible.ts";

/** As with ssh, for every end that has no exit code of the command's own. */
const EXIT_NO_CODE = 255;
const POLICY_POLL_MS = 1000;
const QUIET_WAIT_SECONDS = 20;

export const say = (line: string) => console.error(`farhand: ${visibleText(line)}`);

export async function sayIfHeld(client: Client, { id, machine }: JobView, advice = ""): Promise<void> {
  const machines = await patiently(() => client.list<MachineView>("/v1/machines"), say);
  const { online, paused } = machines.find(({ name }) => name === machine) ?? { online: true };
  if (!online) say(`${machine} is offline. ${id} runs when it is back${advice}.`);
  else if (paused) say(`${machine} is paused. ${id} runs after \`farhand-daemon resume\` there${advice}.`);
  void watchPolicy(client, id, machine, advice);
}

/** A machine may notice that its policy is broken only when it is offered the job. This never keeps the command from ending. */
async function watchPolicy(client: Client, id: string, machine: string, advice: string): Promise<void> {
  let told: string | undefined;
  for (;;) {
    await sleep(POLICY_POLL_MS, undefined, { ref: false });
    try {
      const { state } = await client.get<JobView>(`/v1/jobs/${id}`);
      if (state !== "queued" && state !== "awaiting_approval") return;
      const problem = (await client.list<MachineView>("/v1/machines")).find(
        ({ name }) => name === machine,
      )?.policyProblem;
      if (problem && problem !== told)
        say(`The policy on ${machine} is broken. ${id} runs once it is corrected${advice}.\n${problem}`);
      told = problem;
    } catch {
      // Whoever follows the job's output says that the brain is away.
    }
  }
}

/** Resumes by offset, so nothing is missed or repeated when the brain restarts. */
export async function copyOutput(
  client: Client,
  id: string,
  { from = 0, shown = (data: Buffer): Buffer | string => data } = {},
): Promise<void> {
  let offset = from;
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
        if (!process.stdout.write(shown(data))) await new Promise((drained) => process.stdout.once("drain", drained));
      }
    } catch (error) {
      throw new Unreachable(client.url, error);
    }
  }, say);
}

/** Or until it has ended. */
export async function untilRunning(client: Client, id: string): Promise<JobView> {
  for (;;) {
    const job = await patiently(() => client.get<JobView>(`/v1/jobs/${id}?wait=0.05`), say);
    if (job.state === "running" || job.endedAt) return job;
  }
}

export async function untilEnded(client: Client, known: Pick<JobView, "id">): Promise<JobView> {
  for (;;) {
    const job = await patiently(() => client.get<JobView>(`/v1/jobs/${known.id}?wait=${QUIET_WAIT_SECONDS}`), say);
    if (job.endedAt) return job;
  }
}

/** Says how the job ended, unless its exit code says it all, and makes that code this command's. */
export function endAs({ id, state, reason, exitCode }: JobView): void {
  if (state !== "exited")
    say(`${id} ${state === "failed" || state === "expired" ? "" : "was "}${state}. ${reason ?? ""}`);
  else if (reason) say(reason);
  process.exitCode ??= exitCode ?? EXIT_NO_CODE;
}
