import type { Duplex } from "node:stream";
import type { CloneReach } from "../policy/own-folder.ts";
import type { Shell, ShellOptions } from "../processes/shell.ts";
import type { Order } from "../processes/shell-order.ts";
import type { Place, View } from "./view/view.ts";

/** The ways to reach the keeper's proxy. */
export interface ProxyAccess {
  listenOn(unixSocketPath: string): Promise<void>;
  loopbackPort(): Promise<number>;
}

/** An overlay: a writable view of the owner's folder `lower`, on the clone's folder `target`. Writes go to `store`. */
export interface Layer {
  lower: string;
  store: string;
  target: string;
}

/** A clone with its layers in place, for work that is done outside a sandbox. */
export interface MountedClone {
  /** The prefix that the keeper adds to a path in the clone to see the layers. */
  root: string;
  /** A command prefix. What follows it runs unconfined, but sees the clone in place of the owner's checkout. */
  entrance: string[];
  release(): void;
}

/** Everything about a confined command that is fixed before its shell starts. */
export interface Confinement {
  /** Called again, with `afresh` set, if the disk changes while the sandbox is being built. */
  view(afresh: boolean): Promise<View>;
  /** Work for the keeper to do while another process makes a large sandbox's mounts. It may never be called. */
  whileMounting?(view: View): void;
  places: Place[];
  /** Defaults to none. */
  layers?: Layer[] | undefined;
  network: boolean;
  /** The loopback ports that the job declares, where scopes share the machine's loopback. */
  ports: number[];
  /**
   * The machine's own loopback ports that the job may connect to, where scopes share that loopback. Defaults to none.
   */
  machinePorts?: number[];
  /** Only for Seatbelt: the scope's temporary folder, and the extra permissions in the job's profile. */
  macos?: { tmp: string; trustService?: boolean; anyPort?: boolean };
  pty: boolean;
  takesInput: boolean;
}

/** A sandbox that is ready for its command. */
export interface Cell {
  view: View;
  run(order: Order, onOutput: ShellOptions["onOutput"]): Promise<Shell>;
  /** Makes one more path read-only to the running command, where the system can. */
  protect?(path: string): void;
  /** Releases the sandbox, whether or not a command ran. */
  discard(): void;
  /** Resolves once nothing runs in it any more, where the system can tell. */
  gone?: Promise<unknown>;
  /** The place that holds the folders which are discarded with the job, such as its home. */
  scratch?: Place | undefined;
  /** The prefix that the keeper adds to a path in the clone to see the layers. */
  layersRoot?: string | undefined;
}

/** What the jobs of one scope share while the keeper lives. */
export interface ScopeSandbox {
  proxyPort(): Promise<number>;
  dial(port: number, host?: string): Promise<Duplex | undefined>;
  prepare(confinement: Confinement): Promise<Cell>;
  /** These two exist only where a folder can be shown at another path. */
  mountClone?(clone: CloneReach, layers: Layer[]): Promise<MountedClone>;
  canLayer?(lower: string): Promise<boolean>;
  close(): void;
}

/** One system's way to confine commands. */
export interface Backend {
  openScope(): ScopeSandbox;
}
