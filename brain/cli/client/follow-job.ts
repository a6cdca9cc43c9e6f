/** Follows one job from the command line, across lost connections. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../../clients/typescript/client.ts";
import { EXIT_NO_CODE, readOutput, untilEnded as untilJobEnded } from "../../../clients/typescript/jobs.ts";
import { patiently } from "../../../clients/typescript/patience.ts";
import type { JobView, MachineView } from "../../../common/api/views.ts";
import { visibleText } from "../../../common/visible.ts";
import { LOST } from "./connect.ts";

const POLICY_POLL_MS = 1000;

export const say = (line: string) => console.error(`farhand: ${visibleText(line)}`);
export const sayingIfLost = { onLost: () => say(LOST) };

export async function sayIfHeld(client: Client, { id, machine }: JobView, advice = ""): Promise<void> {
  const machines = await patiently(() => client.list<MachineView>("/v1/machines"), sayingIfLost);
  const { online, paused } = machines.find(({ name }) => name === machine) ?? { online: true };
  if (!online) say(`${machine} is offline. ${id} runs when it is back${advice}.`);
  else if (paused) say(`${machine} is paused. ${id} runs after \`farhand-daemon resume\` there${advice}.`);
  void watchPolicy(client, id, machine, advice);
}

/**
 * Polls for a broken policy, which a machine may notice only when offered the job. It doesn't keep the process alive.
 */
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
      // Ignore failures: the code that follows the job's output already reports an unreachable brain.
    }
  }
}

export async function copyOutput(
  client: Client,
  id: string,
  { from = 0, shown = (data: Uint8Array): Uint8Array | string => data } = {},
): Promise<void> {
  for await (const { data, dropped } of readOutput(client, id, { from, ...sayingIfLost })) {
    if (dropped > 0) say(`[${dropped} bytes dropped]`);
    if (!process.stdout.write(shown(data))) await new Promise((drained) => process.stdout.once("drain", drained));
  }
}

/** Waits until the job is running or has ended. */
export async function untilRunning(client: Client, id: string): Promise<JobView> {
  for (;;) {
    const job = await patiently(() => client.get<JobView>(`/v1/jobs/${id}?wait=0.05`), sayingIfLost);
    if (job.state === "running" || job.endedAt) return job;
  }
}

export const untilEnded = (client: Client, { id }: Pick<JobView, "id">) => untilJobEnded(client, id, sayingIfLost);

/** Prints how the job ended, unless its exit code is enough, and sets this process's exit code to the job's. */
export function endAs({ id, state, reason, exitCode }: JobView): void {
  if (state !== "exited")
    say(`${id} ${state === "failed" || state === "expired" ? "" : "was "}${state}. ${reason ?? ""}`);
  else if (reason) say(reason);
  process.exitCode ??= exitCode ?? EXIT_NO_CODE;
}
