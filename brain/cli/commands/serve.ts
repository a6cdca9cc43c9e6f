import { untilAskedToStop } from "../../../common/command-line.ts";
import { startBrain } from "../server/brain.ts";
import { keepDaemonRunning, pairLocalDaemon } from "../server/local-daemon.ts";
import { type Flags, loadSettings } from "../settings/load.ts";

export async function brain(flags: Flags): Promise<void> {
  const askedToStop = untilAskedToStop();
  const running = await startBrain(loadSettings(flags));
  await askedToStop;
  await running.stop();
  process.exit();
}

export async function up({ workspace, ...flags }: Flags & { workspace?: string }): Promise<void> {
  const askedToStop = untilAskedToStop();
  const running = await startBrain(loadSettings(flags));
  const local = await pairLocalDaemon(running, workspace);
  const stopping = new AbortController();
  const daemon = keepDaemonRunning(running, stopping.signal);

  const linkHint = process.env.npm_lifecycle_event
    ? "\nIf `farhand` isn't on your PATH, run `npm link` in the checkout.\n"
    : "";
  console.log(`
Farhand is up. This computer is the machine "${local.name}", and works in ${local.workspace}.
${local.sandboxNotice}
In another terminal:

  farhand chat              talk to it
  farhand machine invite    pair another machine
${linkHint}`);

  await askedToStop;
  stopping.abort();
  await daemon;
  await running.stop();
  process.exit();
}
