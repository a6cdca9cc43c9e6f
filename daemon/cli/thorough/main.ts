/** The checks of `doctor --thorough`. It starts in an empty folder that holds its FARHAND_HOME, and sends its parent the findings. */
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { untilAskedToStop } from "../../../common/command-line.ts";
import { logTo } from "../../../common/log.ts";
import { messageOf } from "../../../common/problem.ts";
import { testSandbox } from "../../sandbox/self-test.ts";
import type { Findings } from "../findings.ts";
import { describeMachine, runChecks } from "./checks.ts";
import { startTrial } from "./trial.ts";

const STOP_AFTER_MS = 50_000;

async function main(): Promise<Findings> {
  // The report says what went wrong.
  logTo(() => {});
  const stop = Promise.race([
    sleep(STOP_AFTER_MS, `It hadn't ended after ${STOP_AFTER_MS / 1000} s. Try again when the machine is less busy.`),
    Promise.race([untilAskedToStop(), once(process, "message")]).then(() => "The checks were stopped."),
  ]);
  const sandbox = await testSandbox();
  const trial = await startTrial(process.cwd(), sandbox);
  void stop.then(trial.stop);
  const findings = { ...describeMachine(sandbox), ...(await runChecks(trial)) };
  await trial.close();
  return findings;
}

main().then(
  (findings) => process.send?.(findings, () => process.exit(0)),
  (error) => process.stderr.write(messageOf(error), () => process.exit(1)),
);
