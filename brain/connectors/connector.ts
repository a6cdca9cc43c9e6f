/** All that the brain knows of an outside service. */
import type { Channel } from "../threads/delivery.ts";
import type { Account } from "../triggers/paired-accounts.ts";
import type { Incoming, Source } from "../triggers/triggers.ts";

/** How long any one request to a service may take. */
export const TIMEOUT_MS = 30_000;

export interface Connector {
  /** The owner's chat there also hears of work that began at a terminal or in the dashboard, once they have left. */
  takesAlerts?: boolean;
  /** Tests the credentials, and says whose they are. */
  check(ownersZone: string): Promise<string>;
  /** Takes triggers in until `stop`. When it returns or throws before that, it is called again after a wait. */
  listen?(port: Port, stop: AbortSignal): Promise<void>;
  /** Takes in a request to its webhook, whose signature has been checked. */
  hook?(port: Port, body: string, header: (name: string) => string | undefined): Promise<void>;
  channel?: Channel;
  /** A link that makes its opener send `code` to the agent. Only a source whose accounts can be paired has this. */
  pairingLink?(code: string): Promise<string>;
}

/** All that a connector knows of the brain. */
export interface Port {
  now(): number;
  /** The owner's. */
  timeZone(): Promise<string>;
  /** Resolves once the trigger is stored. Only then may the service be told so. */
  receive(incoming: Incoming): Promise<void>;
  /** Makes an account the owner's, if `code` is the one that the owner was given. */
  pair(code: string, account: Account): Promise<boolean>;
  /** Whether the trigger with this id of the source's was given to a model. */
  wasHeard(id: string): Promise<boolean>;
  /** Says that it is listening, or else what keeps it from hearing everything. */
  ready(trouble?: string): Promise<void>;
  recall(key: string): Promise<string | undefined>;
  remember(key: string, value: string): Promise<void>;
  /** The source's threads that open tasks follow. */
  followed(): Promise<string[]>;
}

export interface ConfiguredSource extends Source {
  /** What its webhook's requests are signed with, if it has one. */
  hookSecret?: string | undefined;
  /** Loads the service's SDK. */
  connect(): Promise<Connector>;
}
