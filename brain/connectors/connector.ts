/** The interface between the brain and an outside service. */
import type { Channel } from "../threads/delivery.ts";
import type { Account } from "../triggers/paired-accounts.ts";
import type { Incoming, Source } from "../triggers/triggers.ts";

/** How long any one request to a service may take. */
export const TIMEOUT_MS = 30_000;

export interface Connector {
  /**
   * Whether the owner's chat on this service is also told of work begun in a terminal or the dashboard, once the owner
   * has left those.
   */
  takesAlerts?: boolean;
  /** Tests the credentials, and says whose they are. */
  check(ownersZone: string): Promise<string>;
  /** Receives triggers until `stop` aborts. If it returns or throws earlier, it is called again after a wait. */
  listen?(port: Port, stop: AbortSignal): Promise<void>;
  /** Handles a request to the source's webhook. The signature has already been checked. */
  hook?(port: Port, body: string, header: (name: string) => string | undefined): Promise<void>;
  channel?: Channel;
  /** A link that makes its opener send `code` to the agent. Only a source whose accounts can be paired has this. */
  pairingLink?(code: string): Promise<string>;
}

/** What the brain offers to a connector. */
export interface Port {
  now(): number;
  /** The owner's time zone. */
  timeZone(): Promise<string>;
  /** Resolves once the trigger is stored. Don't acknowledge it to the service before then. */
  receive(incoming: Incoming): Promise<void>;
  /** Makes an account the owner's, if `code` is the one that the owner was given. */
  pair(code: string, account: Account): Promise<boolean>;
  /** Whether the trigger that has this id at the source was given to a model. */
  wasHeard(id: string): Promise<boolean>;
  /** Reports that the connector is listening. `trouble` names a problem that keeps it from receiving everything. */
  ready(trouble?: string): Promise<void>;
  recall(key: string): Promise<string | undefined>;
  remember(key: string, value: string): Promise<void>;
  /** The source's threads that open tasks follow. */
  followed(): Promise<string[]>;
}

export interface ConfiguredSource extends Source {
  /** The secret that signs requests to the source's webhook, if it has one. */
  hookSecret?: string | undefined;
  /** Loads the service's SDK. */
  connect(): Promise<Connector>;
}
