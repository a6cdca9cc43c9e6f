import type { Model } from "../models/model.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Tool, Turn } from "./tool.ts";

/** All that the loop knows of a Router or a Worker. */
export interface Role {
  prompt: string;
  tools: Tool[];
  model: Model;
  /** Changing facts by topic, such as the time. Each is shown when it has changed, and wakes nobody. */
  facts(db: Db, session: string, now: number): Promise<Record<string, string>>;
  /** Runs in the step's transaction after the calls of a complete reply. It may wake the session again. */
  afterTurn(turn: Turn, ending: TurnEnding): Promise<void>;
  /** Runs when a step came to nothing. After a `final` failure the session must not be left due. */
  onFailure(tx: Tx, session: string, failure: StepFailure): Promise<void>;
}

export interface TurnEnding {
  text: string;
  calls: number;
  /** A result of this turn has woken the session. */
  continues: boolean;
  /** If this reply answers a reminder: the text of the reply that earned it. */
  remindedAfter: string | undefined;
}

export interface StepFailure {
  /** For the owner. */
  cause: string;
  /** The loop won't try again by itself. */
  final: boolean;
}
