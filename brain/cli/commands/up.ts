/** `farhand up` does no work of its own: it keeps a brain, a Watchdog and a daemon running. */
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import { connect } from "../../../clients/typescript/node-transport.ts";
import type { LinkView } from "../../../common/api/dashboard-views.ts";
import { untilAskedToStop } from "../../../common/command-line.ts";
import { keepDaemonRunning, pairLocalDaemon } from "../../server/local-daemon.ts";
import { keepRunning, launch } from "../../server/supervise.ts";
import { alertOf } from "../../settings/alert.ts";
import { ownEndpoint } from "../../settings/endpoint.ts";
import { type Flags, loadSettings } from "../../settings/load.ts";

const FARHAND = fileURLToPath(new URL("./farhand.js", import.meta.url));

/** The local daemon gets ten seconds to link before the welcome is printed without it. */
const LOOK_MS = 100;
const MAX_LOOKS = 100;

const Listening = z.object({ http: z.string(), grpc: z.string(), localGrpc: z.string() });

async function waitUntilOnline(client: ReturnType<typeof connect>, machine: string, stopping: AbortSignal) {
  for (let look = 0; look < MAX_LOOKS && !stopping.aborted; look++) {
    const { items } = await client.get<{ items: { name: string; online: boolean }[] }>("/v1/machines");
    if (items.some(({ name, online }) => name === machine && online)) return;
    await sleep(LOOK_MS);
  }
}

export async function up({ workspace, ...flags }: Flags & { workspace?: string }): Promise<void> {
  const settings = loadSettings(flags);
  // Check the alert settings now. With invalid ones, the Watchdog would crash at every restart.
  alertOf(settings.values);
  const stopping = new AbortController();
  const startBrain = ({ http, grpc }: Flags) =>
    launch(FARHAND, ["brain", ...(http ? ["--http", http] : []), ...(grpc ? ["--grpc", grpc] : [])]);
  const first = startBrain(flags);
  void untilAskedToStop().then(() => {
    stopping.abort();
    first.kill();
  });
  const [said] = await Promise.race([once(first, "message"), once(first, "exit")]);
  const { data: listening } = Listening.safeParse(said);
  // The brain has already printed why it can't start.
  if (!listening) process.exit(stopping.signal.aborted ? 0 : first.exitCode || 1);

  // Restart the brain on the same ports, even if the system chose them.
  const running = [keepRunning({ name: "brain", first, start: () => startBrain(listening) }, stopping.signal)];
  try {
    const local = await pairLocalDaemon(settings, listening.localGrpc, workspace);
    if (local.name) running.push(keepDaemonRunning(listening.localGrpc, stopping.signal));
    running.push(keepRunning({ name: "Watchdog", start: () => launch(FARHAND, ["watchdog"]) }, stopping.signal));
    const client = connect({ ...ownEndpoint(settings), allowHttp: true });
    // A first message would otherwise be told that this computer is offline.
    if (local.name) await waitUntilOnline(client, local.name, stopping.signal);
    const link = await client.post<LinkView>("/v1/sign-in-links");
    const linkHint = process.env.npm_lifecycle_event
      ? "\nIf `farhand` isn't on your PATH, run `npm link` in the checkout.\n"
      : "";
    console.log(`
Farhand is up. ${local.notice}
Open the dashboard. The link works once, and \`farhand dashboard\` makes another:

  ${link.url}

Or, in another terminal:

  farhand chat              talk to it
  farhand machine invite    pair another machine
${linkHint}`);
  } catch (error) {
    stopping.abort();
    throw error;
  } finally {
    await Promise.all(running);
  }
  process.exit();
}
