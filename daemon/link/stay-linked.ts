import { setTimeout as sleep } from "node:timers/promises";
import { Refusal_Cause } from "../../common/gen/farhand/v1/link_pb.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { attach, type LinkEnd } from "./attach.ts";
import { watchClock } from "./clock-jump.ts";
import type { Identity } from "./identity.ts";
import type { Machine } from "./machine.ts";
import { renew } from "./renewal.ts";

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 5000;
const RETRY_GROWTH = 1.5;
/** A link that ends sooner than this doesn't earn a fast retry, so a frame that breaks every link can't cause a spin. */
const STEADY_LINK_MS = 1000;
const RENEWAL_INTERVAL_MS = 60_000;
const REPEAT_WARNING_MS = 10 * 60 * 1000;
const MAX_REMEMBERED_WARNINGS = 32;

interface Options {
  identity: Identity;
  identityPath: string;
  addresses: string[];
  machine: Machine;
}

/** Keeps a link to the brain for ever. Resolves only on revocation, with the identity as last renewed. */
export async function stayLinked({ identity, identityPath, addresses, machine }: Options): Promise<Identity> {
  const warnings = new Warnings();
  let interruption = new AbortController();
  let failedRounds = 0;
  let loggedAsLinked = false;
  let renewedAt = Number.NEGATIVE_INFINITY;
  const stopWatching = watchClock(() => interruption.abort("the clock jumped, as it does after a sleep"));

  async function serve(address: string): Promise<LinkEnd & { linkedMs?: number }> {
    let linkedAt: number | undefined;
    const onWelcome = () => {
      linkedAt = performance.now();
      if (!loggedAsLinked) log.info(`Linked to the brain at ${address} as "${identity.name}".`);
      loggedAsLinked = true;
    };
    interruption = new AbortController();
    const end = await attach({ address, identity, machine, signal: interruption.signal, onWelcome }).catch(
      (error): LinkEnd => ({ cause: `this machine failed: ${messageOf(error)}` }),
    );
    if (end.refusal !== Refusal_Cause.RENEW || performance.now() - renewedAt < RENEWAL_INTERVAL_MS) {
      return { ...end, linkedMs: linkedAt && performance.now() - linkedAt };
    }
    const renewal = await renew(address, identity, identityPath);
    if ("cause" in renewal) return renewal;
    identity = renewal;
    renewedAt = performance.now();
    log.info("Renewed this machine's certificate.");
    return serve(address);
  }

  for (;;) {
    let refused = false;
    for (const address of addresses) {
      const { cause, refusal, linkedMs } = await serve(address);
      if (refusal === Refusal_Cause.REVOKED) {
        stopWatching();
        return identity;
      }
      if (linkedMs && linkedMs >= STEADY_LINK_MS) {
        failedRounds = 0;
        warnings.forget();
      }
      const what = linkedMs ? "Lost the link to" : "Can't link to";
      const warning = `${what} the brain at ${address}: ${cause.replace(/\.$/, "")}. Trying again.`;
      if (warnings.isNew(warning)) {
        log.warn(warning);
        loggedAsLinked = false;
      }
      refused = refusal !== undefined;
      if (!linkedMs && !refused) continue;
      // The brain is at this address, so the next round starts with it.
      addresses = [...new Set([address, ...addresses])];
      break;
    }
    const longest = refused
      ? LONGEST_RETRY_MS
      : Math.min(FIRST_RETRY_MS * RETRY_GROWTH ** failedRounds++, LONGEST_RETRY_MS);
    // An interruption cuts the pause short, which is all that the rejection means.
    await sleep(longest * (0.5 + Math.random() / 2), undefined, { signal: interruption.signal }).catch(() => {
      failedRounds = 0;
    });
  }
}

/** Keeps a long outage from filling the log with one sentence. */
class Warnings {
  readonly #saidAt = new Map<string, number>();

  isNew(text: string): boolean {
    const saidAt = this.#saidAt.get(text);
    if (saidAt !== undefined && performance.now() - saidAt < REPEAT_WARNING_MS) return false;
    if (this.#saidAt.size >= MAX_REMEMBERED_WARNINGS) this.forget();
    this.#saidAt.set(text, performance.now());
    return true;
  }

  forget(): void {
    this.#saidAt.clear();
  }
}
