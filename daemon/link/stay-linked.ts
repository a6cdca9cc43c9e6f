import { setTimeout as sleep } from "node:timers/promises";
import { Refusal_Cause } from "../../common/gen/farhand/v1/link_pb.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { uptimeMs } from "../../common/time.ts";
import { attach, type LinkEnd } from "./attach.ts";
import { type Connection, connectToBrain } from "./client.ts";
import { watchClock } from "./clock-jump.ts";
import type { Identity } from "./identity.ts";
import type { Machine } from "./machine.ts";
import type { LinkState } from "./note.ts";
import { EAGER_RETRY_MS } from "./race.ts";
import { renew } from "./renewal.ts";

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 5000;
const RETRY_GROWTH = 1.5;
/**
 * A link that ends sooner than this doesn't reset the backoff, so a frame that breaks every link can't cause a spin.
 */
const STEADY_LINK_MS = 1000;
/** After a sleep the network usually returns soon, so for this long the daemon retries several times a second. */
const EAGER_MS = 2 * 60_000;
const RENEWAL_INTERVAL_MS = 60_000;
const REPEAT_WARNING_MS = 10 * 60 * 1000;
const MAX_REMEMBERED_WARNINGS = 32;

interface Options {
  identity: Identity;
  identityPath: string;
  addresses: string[];
  machine: Machine;
  onChange(state: LinkState): void;
}

type Outcome = LinkEnd & { address: string; linkedMs?: number };

export function backoffMs(failedRounds: number, isEager = false): number {
  const longest = Math.min(FIRST_RETRY_MS * RETRY_GROWTH ** failedRounds, isEager ? EAGER_RETRY_MS : LONGEST_RETRY_MS);
  return longest * (0.5 + Math.random() / 2);
}

/** Keeps a link to the brain for ever. Resolves only on revocation, with the identity as last renewed. */
export async function stayLinked({ identity, identityPath, addresses, machine, onChange }: Options): Promise<Identity> {
  const warnings = new Warnings();
  let interruption = new AbortController();
  let failedRounds = 0;
  let loggedAsLinked = false;
  let renewedAt = Number.NEGATIVE_INFINITY;
  let wokeAt = Number.NEGATIVE_INFINITY;
  const isEager = () => uptimeMs() - wokeAt < EAGER_MS;
  const stopWatching = watchClock(() => {
    wokeAt = uptimeMs();
    interruption.abort("the clock jumped, as it does after a sleep");
  });

  /** Dials, and serves the link for as long as it lasts. Returns how it ended, or else why each address failed. */
  async function round(): Promise<Outcome[]> {
    interruption = new AbortController();
    const connection = await connectToBrain(addresses, identity, { signal: interruption.signal, eager: isEager() });
    if (Array.isArray(connection)) return connection;
    const { address } = connection;
    const end = await serve(connection).finally(connection.close);
    // An address that connects but never links goes last, so that it can't keep the others from being tried.
    const others = addresses.filter((other) => other !== address);
    addresses = end.linkedMs || end.refusal !== undefined ? [address, ...others] : [...others, address];
    if (end.refusal !== Refusal_Cause.RENEW || uptimeMs() - renewedAt < RENEWAL_INTERVAL_MS) return [end];

    const renewal = await renew(address, identity, identityPath);
    if ("cause" in renewal) return [{ ...renewal, address }];
    identity = renewal;
    renewedAt = uptimeMs();
    log.info("Renewed this machine's certificate.");
    return round();
  }

  async function serve(connection: Connection): Promise<Outcome> {
    const { address } = connection;
    let linkedAt: number | undefined;
    const onWelcome = () => {
      linkedAt = uptimeMs();
      if (!loggedAsLinked) log.info(`Linked to the brain at ${address} as "${identity.name}".`);
      loggedAsLinked = true;
      onChange({ linked: true, address });
    };
    const end = await attach({ connection, machine, signal: interruption.signal, onWelcome });
    return { ...end, address, linkedMs: linkedAt && uptimeMs() - linkedAt };
  }

  function report(outcomes: Outcome[]): void {
    const problems = outcomes.map(({ address, cause, linkedMs }) => {
      return `${linkedMs ? "Lost the link to" : "Can't link to"} the brain at ${address}: ${cause.replace(/\.$/, "")}.`;
    });
    if (problems.length > 0) onChange({ linked: false, problem: problems.join("\n") });
    for (const problem of problems.filter((text) => warnings.isNew(text))) {
      log.warn(`${problem} Trying again.`);
      loggedAsLinked = false;
    }
  }

  for (;;) {
    const outcomes = await round().catch((error): Outcome[] => [
      { address: addresses.join(", "), cause: `this machine failed: ${messageOf(error)}` },
    ]);
    const { refusal, linkedMs = 0 } = outcomes[0] ?? {};
    if (refusal === Refusal_Cause.REVOKED) {
      stopWatching();
      return identity;
    }
    if (linkedMs >= STEADY_LINK_MS) {
      failedRounds = 0;
      warnings.forget();
    }
    report(outcomes);
    const pauseMs = backoffMs(
      refusal === undefined ? failedRounds : Number.POSITIVE_INFINITY,
      isEager() && refusal === undefined,
    );
    failedRounds++;
    // A rejection only means that an interruption cut the pause short.
    await sleep(pauseMs, undefined, { signal: interruption.signal }).catch(() => {
      failedRounds = 0;
    });
  }
}

/** Keeps a long outage from filling the log with the same warning. */
class Warnings {
  readonly #saidAt = new Map<string, number>();

  isNew(text: string): boolean {
    const saidAt = this.#saidAt.get(text);
    if (saidAt !== undefined && uptimeMs() - saidAt < REPEAT_WARNING_MS) return false;
    if (this.#saidAt.size >= MAX_REMEMBERED_WARNINGS) this.forget();
    this.#saidAt.set(text, uptimeMs());
    return true;
  }

  forget(): void {
    this.#saidAt.clear();
  }
}
