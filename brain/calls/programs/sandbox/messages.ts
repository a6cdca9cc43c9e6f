/** What passes between the brain and the thread that runs a program. */

/**
 * Inputs are all that a program learns of the world, and they come in a fixed order. The first one starts the program.
 * An input with no `call` only gives it the time.
 */
export interface Input {
  at: number;
  /** The number of the call that it answers, with either a value or an error. */
  call?: number;
  value?: unknown;
  error?: string;
}

export interface Source {
  code: string;
  seed: number;
}

export interface Call {
  /** Counted from 1. */
  number: number;
  name: string;
  /** As JSON. */
  args: string;
}

export interface Ending {
  text: string;
  isError: boolean;
  /** What the program printed with `console`. */
  printed?: string;
  /** How many calls it asked for, including those that were never made. */
  asked?: number;
}

/** The thread's answer to a batch of inputs. */
export interface Progress {
  /** The calls to make now. */
  calls: Call[];
  /** A hash of all the program's calls so far. A replay must produce the same hash. */
  digest: string;
  /** When its next timer is due. */
  wakeAt?: number;
  ending?: Ending;
  busyMs: number;
}
