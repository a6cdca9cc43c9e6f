/** The one way to a model: within the budget and the limit on calls at once, with retries and fallbacks, all counted. */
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
/** How long a model that has failed is tried after its fallbacks instead of before them. */
const REST_MS = 60_000;
/** The same for one session, after a filter has stopped the model's reply. It would stop the next one too. */
const FILTERED_REST_MS = 30 * 60_000;

export interface NamedModel {
  name: string;
  call: Model;
  /** Says who serves it, and so what it costs. */
  settings?: ModelSettings;
  /** How many tokens it takes, if that is known and the owner hasn't said. */
  contextSize?(): Promise<number | undefined>;
}

/** Enters the end of a call in the ledger. It is safe to repeat. */
export type EndCall = (tx: Tx) => Promise<void>;

export interface CallFor {
  session: string;
  purpose: Purpose;
  /** In place of the role's own models. */
  model?: string | null;
  onBlocks?: OnBlocks | undefined;
  /** For a caller that commits the reply. It must then end the call, in that transaction or in another. */
  onPaid?(endCall: EndCall): void;
}

/** `passedOver` is why a model before the one that answered can't be used until the owner acts. */
export type GatedReply = ModelReply & { passedOver?: ModelFailure };

export interface GatedModel {
  /** Rejects with a ModelFailure, an OverBudget, a SmallerFallback, or the signal's reason. */
  (request: ModelRequest, signal: AbortSignal, about: CallFor): Promise<GatedReply>;
  /** The model that a call would go to first, and its context size if that is known. */
  next(about: Pick<CallFor, "session" | "model">): Promise<{ name: string; tokens: number } | undefined>;
}

/** The model that is now first in line can't take a request of this size. The step must be planned again, for it. */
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
  /** By a model's name, or by a session's id and a model's name. */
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
          // The loop mends a request that is too long, and a runaway reply is too dear to try twice.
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

/** A request that was refused is free. A reply that broke off says nothing of its tokens, and is counted at a guess. */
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
