/** What passes between the brain and the thread that runs a program. */

/** All that a program learns of the world, in a fixed order. The first starts it. One with no `call` only tells the time. */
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
  /** What it gave to `console`. */
  printed?: string;
  /** How many calls it asked for, including those that were never made. */
  asked?: number;
}

/** The thread's answer to a batch of inputs. */
export interface Progress {
  /** The calls to make now. */
  calls: Call[];
  /** A hash of all its calls so far. A replay must arrive at the same. */
  digest: string;
  /** When its next timer is due. */
  wakeAt?: number;
  ending?: Ending;
  busyMs: number;
}
