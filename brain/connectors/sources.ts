/** Keeps every source listening and posting, each at its own pace. */

import { childController } from "../../common/abort.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { sleepUnless } from "../../common/time.ts";
import { createIntake } from "../intake/intake.ts";
import { alertInChat } from "../push/chat-alerts.ts";
import { type Pump, startPump } from "../store/pump.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Store } from "../store/store.ts";
import { ownersZone } from "../store/time-zone.ts";
import { deliverPosts, Refusal } from "../threads/delivery.ts";
import { pairAccount, withPairedOwners } from "../triggers/paired-accounts.ts";
import { noteHealth } from "../triggers/source-health.ts";
import { followedThreads } from "../triggers/subscriptions.ts";
import { wasHeard } from "../triggers/triggers.ts";
import type { ConfiguredSource, Connector, Port } from "./connector.ts";

const FIRST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 5 * 60_000;
const LONGEST_REST_MS = 60 * 60_000;

export interface OpenSource extends ConfiguredSource {
  connector: Connector;
  port: Port;
}

export function openSources(store: Store, configured: ConfiguredSource[]): Promise<OpenSource[]> {
  const intake = createIntake(store);
  return Promise.all(
    configured.map(async (source) => {
      const { name } = source;
      const connector = await source.connect();
      const withOwners = async () =>
        connector.pairingLink ? { ...source, rules: await withPairedOwners(store.db, name, source.rules) } : source;
      const port: Port = {
        now: store.now,
        timeZone: () => ownersZone(store.db),
        receive: async (incoming) => intake(await withOwners(), incoming),
        pair: (code, account) => store.transact((tx) => pairAccount(tx, name, code, account)),
        wasHeard: (id) => wasHeard(store.db, name, id),
        ready: (trouble) => store.transact((tx) => noteHealth(tx, name, trouble)),
        recall: (key) => readSaved(store.db, name, key),
        remember: (key, value) => store.transact((tx) => save(tx, name, key, value)),
        followed: () => followedThreads(store.db, name),
      };
      return { ...source, port, connector };
    }),
  );
}

export function startSource(store: Store, source: OpenSource): Pick<Pump, "stop"> {
  const {
    name,
    connector: { channel, takesAlerts },
  } = source;
  const halt = new AbortController();
  void keepListening(source, halt.signal);
  const work = () => (channel ? deliverPosts(store, name, channel, halt.signal) : Promise.resolve());
  const posting = channel && startPump(store, { name: `post to ${name}`, hint: "outbox", everyMs: 1000, work });
  const alerting = takesAlerts
    ? startPump(store, { name: `alert the owner at ${name}`, everyMs: 5000, work: () => alertInChat(store, name) })
    : undefined;
  return {
    // This doesn't wait for the listeners. Whatever they haven't stored yet, they haven't acknowledged either.
    async stop() {
      halt.abort();
      await Promise.all([posting?.stop(), alerting?.stop()]);
    },
  };
}

async function keepListening({ connector, port }: OpenSource, stop: AbortSignal): Promise<void> {
  // Don't save a position after the stop, because another replica may have read further since.
  const whileLeading: Port = {
    ...port,
    remember: async (...note) => (stop.aborted ? undefined : port.remember(...note)),
  };
  let waitMs = FIRST_WAIT_MS;
  while (connector.listen && !stop.aborted) {
    const began = Date.now();
    const round = childController(stop);
    const failure: unknown = await connector.listen(whileLeading, round.signal).catch((error) => error);
    round.abort();
    if (stop.aborted) return;
    if (failure) {
      await port
        .ready(messageOf(failure))
        .catch((error) => log.error("Can't note a source's trouble", { cause: messageOf(error) }));
    }
    if (Date.now() - began > LONGEST_WAIT_MS) waitMs = FIRST_WAIT_MS;
    const restMs = Math.min((failure instanceof Refusal && failure.restMs) || 0, LONGEST_REST_MS);
    await sleepUnless(stop, Math.max(waitMs, restMs));
    waitMs = Math.min(waitMs * 2, LONGEST_WAIT_MS);
  }
}

export async function checkSource(name: string, connector: Connector, zone: string) {
  return connector.check(zone).then(
    (detail) => ({ name, ok: true, detail }),
    (error) => ({ name, ok: false, detail: messageOf(error) }),
  );
}
