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
  /** The keeper puts this before a path in the clone to see the layers. */
  root: string;
  /** The start of a command line that goes on unconfined, but with the clone in the place of the owner's checkout. */
  entrance: string[];
  release(): void;
}

/** Everything about a confined command that is fixed before its shell starts. */
export interface Confinement {
  /** Called again, `afresh`, if the disk changes while the sandbox is being built. */
  view(afresh: boolean): Promise<View>;
  /** Work for the keeper to do while another process makes a large sandbox's mounts. It may never be called. */
  whileMounting?(view: View): void;
  places: Place[];
  /** Left out: none. */
  layers?: Layer[] | undefined;
  network: boolean;
  /** The loopback ports that the job declares, where scopes share the machine's loopback. */
  ports: number[];
  /** The machine's own loopback ports that the job may connect to, where scopes share that loopback. Left out: none. */
  machinePorts?: number[];
  /** Only Seatbelt needs these: the scope's temporary folder, and what the job's profile opens besides. */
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
  /** Lets go of it, whether or not a command ran. */
  discard(): void;
  /** Resolves once nothing runs in it any more, where the system can tell. */
  gone?: Promise<unknown>;
  /** Has the folders that end with the job, such as its home. */
  scratch?: Place | undefined;
  /** The keeper puts this before a path in the clone to see the layers. */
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
