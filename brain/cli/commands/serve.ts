import { setTimeout as sleep } from "node:timers/promises";
import { untilAskedToStop } from "../../../common/command-line.ts";
import { type Flags, loadSettings } from "../../settings/load.ts";

/** How long to wait for the Watchdog to stop. A check that is still blocked after this is abandoned. */
const STOP_WAIT_MS = 1000;
const BRAIN_STOP_WAIT_MS = 8000;

/** Exits when `farhand up` is killed, so that the next `farhand up` finds the locks free. */
const dieWithParent = () => process.on("disconnect", () => process.exit());

export async function brain(flags: Flags): Promise<void> {
  const askedToStop = untilAskedToStop();
  dieWithParent();
  const { listening, stop } = await (await import("../../server/brain.ts")).startBrain(loadSettings(flags));
  if (process.connected) process.send?.(listening);
  await askedToStop;
  // A frozen database would block `stop` for ever. Exiting without it loses nothing.
  await Promise.race([stop(), sleep(BRAIN_STOP_WAIT_MS)]);
  process.exit();
}

export async function watchdog(): Promise<void> {
  const askedToStop = untilAskedToStop();
  dieWithParent();
  const stopping = new AbortController();
  const running = (await import("../../server/watchdog.ts")).runWatchdog(loadSettings(), stopping.signal);
  await Promise.race([askedToStop, running]);
  stopping.abort();
  await Promise.race([running, sleep(STOP_WAIT_MS)]);
  process.exit();
}
