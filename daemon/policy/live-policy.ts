import { EventEmitter } from "node:events";
import { statSync } from "node:fs";
import { log } from "../../common/log.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { type Policy, readPolicy } from "./policy.ts";

const POLL_MS = 1000;

/** The policy in force: the last good content of the file. */
export class LivePolicy extends EventEmitter<{ change: [] }> {
  readonly #path: string;
  #stamp: string;
  #policy: Policy;

  constructor(path: string) {
    super();
    this.#path = path;
    this.#stamp = stampOf(path);
    this.#policy = this.#read();
    setInterval(() => this.current(), POLL_MS).unref();
  }

  /** Looks at the file each time, so that an edit binds the very next job. */
  current(): Policy {
    const stamp = stampOf(this.#path);
    if (stamp === this.#stamp) return this.#policy;
    this.#stamp = stamp;
    try {
      this.#policy = this.#read();
      log.info("Reloaded the policy.");
      setImmediate(() => this.emit("change"));
    } catch (error) {
      log.error(`${messageOf(error)} The last good policy stays in force.`);
    }
    return this.#policy;
  }

  #read(): Policy {
    const policy = readPolicy(this.#path);
    if (policy) return policy;
    throw new Problem(`There is no policy at ${this.#path}.`, "Write one with `farhand-daemon workspace add DIR`.");
  }
}

function stampOf(path: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(path);
    return `${ino} ${size} ${ctimeMs}`;
  } catch (error) {
    return messageOf(error);
  }
}
