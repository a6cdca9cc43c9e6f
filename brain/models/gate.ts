/**
 * The gate that model calls pass through. It enforces the budget and the limit on concurrent calls, handles retries and
 * fallbacks, and records each attempt in the ledger.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { isSharedRouter } from "../store/ids.ts";
import type { Store, Tx } from "../store/store.ts";
import type { Purpose, RoleName } from "../store/tables.ts";
import { createAdmission } from "./admission.ts";
import type { Caps } from "./budget.ts";
import { type Call, endCall } from "./ledger.ts";
import {
  type Model,
  ModelFailure,
  type ModelReply,
  type ModelRequest,
  type ModelSettings,
  type OnBlocks,
} from "./model.ts";
import type { Prices } from "./prices.ts";
import { createSlots } from "./slots.ts";
import { estimateTokens, FITS_ANY_MODEL, requestTokens } from "./tokens.ts";
import { clearTrouble } from "./troubles.ts";

const MAX_ATTEMPTS = 3;
const FIRST_WAIT_MS = 500;
/** A longer wait belongs in the database, where it survives a restart, so it is left to the caller. */
const MAX_RETRY_AFTER_MS = 10_000;
/** For this long after a failure, a model is tried after its fallbacks instead of before them. */
const REST_MS = 60_000;
/**
 * The same, for one session only, after a content filter has stopped the model's reply. The filter would stop the next
 * reply too.
 */
const FILTERED_REST_MS = 30 * 60_000;

export interface NamedModel {
  name: string;
  call: Model;
  /** These identify the provider, and so the price. */
  settings?: ModelSettings;
  /** The model's context size in tokens, if known. Absent if the owner has set the size. */
  contextSize?(): Promise<number | undefined>;
}

/** Records the end of a call in the ledger. It is safe to repeat. */
export type EndCall = (tx: Tx) => Promise<void>;

export interface CallFor {
  session: string;
  purpose: Purpose;
  /** A model to use instead of the role's own. */
  model?: string | null;
  onBlocks?: OnBlocks | undefined;
  /** For a caller that commits the reply. The caller must then run `endCall`, in that transaction or in another. */
  onPaid?(endCall: EndCall): void;
}

/**
 * `passedOver` is set if a fallback answered because an earlier model can't be used until the owner acts. It says why.
 */
export type GatedReply = ModelReply & { passedOver?: ModelFailure };

export interface GatedModel {
  /** Rejects with a ModelFailure, an OverBudget, a SmallerFallback, or the signal's reason. */
  (request: ModelRequest, signal: AbortSignal, about: CallFor): Promise<GatedReply>;
  /** The model that a call would go to first, and its context size if that is known. */
  next(about: Pick<CallFor, "session" | "model">): Promise<{ name: string; tokens: number } | undefined>;
}

/**
 * Thrown when the fallback that is now first in line is too small for the request. The step must be planned again for
 * that model.
 */
export class SmallerFallback extends Error {}

interface GateOptions {
  store: Store;
  caps: Caps;
  prices: Prices;
  callsAtOnce: number;
  /** A role's model and then its fallbacks, or else the one that is named. */
  modelsOf(role: RoleName, named: string | undefined): NamedModel[];
}

export const troubleOf = ({ fault, model }: ModelFailure) => `${fault === "setup" ? "setup" : "outage"}:${model}`;

export function createGate({
  store,
  caps,
  prices,
  callsAtOnce,
  modelsOf,
}: GateOptions): (role: RoleName) => GatedModel {
  const admit = createAdmission(store, caps);
  const inSlot = createSlots(callsAtOnce);
  /** Until when a model is tried last. The key is a model's name, or a session's id and a model's name. */
  const restsUntil = new Map<string, number>();

  function rest(key: string, ms: number): void {
    for (const [other, until] of restsUntil) if (until <= store.now()) restsUntil.delete(other);
    restsUntil.set(key, store.now() + ms);
  }

  function inOrder(role: RoleName, { session, model }: Pick<CallFor, "session" | "model">): NamedModel[] {
    const isResting = ({ name }: NamedModel) =>
      Number([name, `${session} ${name}`].some((key) => (restsUntil.get(key) ?? 0) > store.now()));
    return modelsOf(role, model ?? undefined).toSorted((a, b) => isResting(a) - isResting(b));
  }

  const nextOf =
    (role: RoleName): GatedModel["next"] =>
    async (about) => {
      const [first] = inOrder(role, about);
      const tokens = await first?.contextSize?.();
      return first && tokens ? { name: first.name, tokens } : undefined;
    };

  const callOf =
    (role: RoleName) =>
    async (request: ModelRequest, signal: AbortSignal, about: CallFor): Promise<GatedReply> => {
      const { session, purpose, onBlocks } = about;
      const cappedTask = role === "worker" && purpose !== "probe" && purpose !== "trial" ? session : undefined;
      const input = requestTokens(request);

      async function attempt({ name, call, settings }: NamedModel): Promise<ModelReply> {
        const price = await prices(name, settings);
        const begun = await admit({ sessionId: session, role, purpose, model: name }, input, price, cappedTask);
        const outcome = await call(request, signal, onBlocks).catch((error) => {
          if (error instanceof ModelFailure) return Object.assign(error, { model: name });
          throw error;
        });
        const troubles = outcome instanceof ModelFailure ? [] : [`outage:${name}`, `setup:${name}`];
        const end: EndCall = async (tx) => {
          if (await endCall(tx, begun, endOf(begun, outcome), price, troubles)) await clearTrouble(tx, troubles);
        };
        const isLast = !(outcome instanceof ModelFailure) && outcome.finish !== "filtered";
        if (isLast && about.onPaid) about.onPaid(end);
        else await store.transact(end, "unsynced");
        if (outcome instanceof ModelFailure) throw outcome;
        return outcome;
      }

      const failures: ModelFailure[] = [];
      let filtered: ModelReply | undefined;
      for (const [place, model] of inOrder(role, about).entries()) {
        if (place > 0 && input > FITS_ANY_MODEL && input > ((await model.contextSize?.()) ?? input)) {
          const isStep = purpose === "turn" || purpose === "summary";
          if (isStep && inOrder(role, about)[0]?.name === model.name) throw new SmallerFallback();
          continue;
        }
        try {
          const reply = await withRetries(
            () =>
              inSlot(role === "worker" ? role : isSharedRouter(about.session) ? "shared" : "owner", signal, () =>
                attempt(model),
              ),
            signal,
          );
          restsUntil.delete(model.name);
          if (reply.finish !== "filtered")
            return { ...reply, passedOver: failures.find(({ fault }) => fault === "setup") };
          // A provider's classifier can stop harmless work, and Anthropic's advice is to ask another model.
          rest(`${session} ${model.name}`, FILTERED_REST_MS);
          filtered ??= reply;
        } catch (error) {
          // The loop repairs a request that is too long or whose history is refused. A runaway reply is too expensive
          // to try twice.
          if (!(error instanceof ModelFailure) || ["overflow", "history", "runaway"].includes(error.fault)) throw error;
          if (error.fault !== "request") rest(model.name, Math.max(REST_MS, error.retryAfterMs ?? 0));
          failures.push(error);
        }
      }
      if (filtered) return filtered;
      throw failures.find(({ transient }) => transient) ?? failures[0];
    };

  return (role) => Object.assign(callOf(role), { next: nextOf(role) });
}

async function withRetries(attempt: () => Promise<ModelReply>, signal: AbortSignal): Promise<ModelReply> {
  for (let count = 1; ; count++) {
    try {
      return await attempt();
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof ModelFailure) || !error.transient || count === MAX_ATTEMPTS) throw error;
      const asked = error.retryAfterMs ?? 0;
      if (asked > MAX_RETRY_AFTER_MS) throw error;
      const backoff = FIRST_WAIT_MS * 2 ** (count - 1) * (0.5 + Math.random() / 2);
      await sleep(Math.max(asked, backoff), undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }
}

/**
 * How a call is recorded in the ledger. A refused request is free. A reply that broke off reports no usage, so its
 * tokens are estimated.
 */
function endOf({ input }: Call, outcome: ModelReply | ModelFailure) {
  if (outcome instanceof ModelFailure) {
    const { fault, streamedTokens } = outcome;
    const isBilled = fault === "broken" || fault === "runaway" || streamedTokens > 0;
    return {
      outcome: `failed: ${fault}`,
      estimated: isBilled,
      tokens: { input: isBilled ? input : 0, cached: 0, output: streamedTokens },
    };
  }
  const { usage, blocks, finishReason } = outcome;
  const tokens = {
    input: usage.input || input,
    cached: usage.cached ?? 0,
    written: usage.written,
    output: usage.output ?? estimateTokens(blocks),
  };
  return { outcome: finishReason, estimated: !usage.input || usage.output === null, tokens };
}
