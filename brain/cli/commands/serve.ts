import { setTimeout as sleep } from "node:timers/promises";
import { untilAskedToStop } from "../../../common/command-line.ts";
import { type Flags, loadSettings } from "../../settings/load.ts";

/** A look that is waiting for something isn't waited for in turn. */
const STOP_WAIT_MS = 1000;
const BRAIN_STOP_WAIT_MS = 8000;

/** When `farhand up` is killed, so are its parts: the next one must find their locks free. */
const dieWithParent = () => process.on("disconnect", () => process.exit());

export async function brain(flags: Flags): Promise<void> {
  const askedToStop = untilAskedToStop();
  dieWithParent();
  const { listening, stop } = await (await import("../../server/brain.ts")).startBrain(loadSettings(flags));
  if (process.connected) process.send?.(listening);
  await askedToStop;
  // A database that has frozen would keep it waiting. Nothing is lost by not.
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
