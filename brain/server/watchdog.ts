import { brainTrouble } from "../../clients/typescript/probe.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { sleepUnless } from "../../common/time.ts";
import { startScheduler } from "../loop/scheduler.ts";
import { alertOf } from "../settings/alert.ts";
import { ownEndpoint } from "../settings/endpoint.ts";
import { brainFiles, databaseOf } from "../settings/files.ts";
import type { Settings } from "../settings/load.ts";
import { chooseModels } from "../settings/models.ts";
import type { Pump } from "../store/pump.ts";
import { openStore, type Store } from "../store/store.ts";
import { createLook } from "../watchdog/look.ts";
import { noteLook } from "../watchdog/silence.ts";
import { capsOf } from "./agent.ts";
import { lockHome } from "./home-lock.ts";
import { type LiveAgent, openLiveAgent } from "./live-agent.ts";
import { openPush } from "./push.ts";

/**
 * How long the brain gets to answer, so that a restart or a busy moment raises no incident. `first` allows for a brain
 * that is still starting.
 */
const PATIENCE_MS = { least: 2000, first: 5000, most: 10_000 };

/** Assembles the Watchdog, and runs its checks until `stop` aborts. */
export async function runWatchdog(settings: Settings, stop: AbortSignal): Promise<void> {
  const { home, values } = settings;
  // Fail now on a malformed provider variable, instead of at every check.
  chooseModels(values);
  const sendAlert = alertOf(values);
  const intervalSeconds = values["watchdog.interval"];
  const isQuiet = !values["watchdog.rights"].includes("notify");
  lockHome(home, "watchdog");
  let store: Store | undefined;
  let live: LiveAgent | undefined;
  let scheduler: Pick<Pump, "stop"> | undefined;
  let push: ReturnType<typeof openPush> | undefined;
  let isBrainDown = false;
  let patienceMs = PATIENCE_MS.first;

  async function openOnce(): Promise<Store> {
    store ??= await openStore({ ...databaseOf(settings), isGuest: true });
    push ??= openPush(store, values);
    live ??= await openLiveAgent(store, settings, new Map());
    // The first model may have been chosen since.
    if (typeof (await live.refresh()).agent !== "string")
      scheduler ??= startScheduler(store, live.roleOf, ["watchdog"]);
    return store;
  }

  const look = createLook({
    limits: {
      ...{ caps: capsOf(values), callsAtOnce: values["model.calls_at_once"] },
      ...{ offlineHours: values["watchdog.offline_hours"], leastFreeMb: values["watchdog.least_free_mb"] },
    },
    ...{ rights: values["watchdog.rights"], intervalSeconds, hasModel: () => scheduler !== undefined, sendAlert },
    ...{ home, stateFile: brainFiles(home).watchdogState, now: Date.now },
    async brainTrouble() {
      const trouble = await brainTrouble(() => ownEndpoint(settings), patienceMs);
      isBrainDown = trouble !== undefined;
      return trouble;
    },
    writeTrouble: () => brainTrouble(() => ownEndpoint(settings), patienceMs, "/healthz"),
    store: openOnce,
  });

  // Accept questions from now on, though the first check may wait for the brain. If this fails, that check reports it.
  await openOnce()
    .then(({ transact }) => transact((tx) => noteLook(tx, { at: tx.now, intervalSeconds, isQuiet })))
    .catch(() => {});
  log.info("The Watchdog is looking", { every: `${intervalSeconds} s` });
  if (!sendAlert)
    log.info("Its alerts wait for the brain. Set watchdog.webhook or watchdog.command to hear while that is down.");
  while (!stop.aborted) {
    const interval = sleepUnless(stop, intervalSeconds * 1000);
    await look().catch((error) => log.error("Can't look", { cause: messageOf(error) }));
    if (isBrainDown)
      await push?.sendDue().catch((error) => log.error("Can't send notifications", { cause: messageOf(error) }));
    patienceMs = Math.min(PATIENCE_MS.most, Math.max(PATIENCE_MS.least, intervalSeconds * 500));
    await interval;
  }
  await scheduler?.stop();
}
