import { EventEmitter } from "node:events";
import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { log } from "../../common/log.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { readTomlFile } from "../../common/toml-file.ts";
import { statePaths } from "../jobs/state-folder.ts";
import { type Policy, parsePolicy } from "./policy.ts";

const POLL_MS = 2000;

/** The policy in force: the last good content of the file. */
export class LivePolicy extends EventEmitter<{ change: [] }> {
  readonly #path: string;
  #stamp: string;
  #policy: Policy;

  constructor(path: string) {
    super();
    this.#path = path;
    this.#stamp = stampOf(path);
    try {
      this.#policy = this.#read();
    } catch (error) {
      const lastGood = readLastGoodPolicy(path);
      if (!lastGood) throw error;
      this.#policy = lastGood;
      complain(error);
    }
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
      complain(error);
    }
    return this.#policy;
  }

  #read(): Policy {
    const table = readTomlFile(this.#path);
    if (!table) throw noPolicy(this.#path);
    const policy = parsePolicy(table, this.#path);
    keepCopy(copyOf(this.#path), JSON.stringify(table));
    return policy;
  }
}

export const noPolicy = (path: string) =>
  new Problem(`There is no policy at ${path}.`, "Write one with `farhand-daemon workspace add DIR`.");

/** What the file said when a daemon or keeper last found it good, so that one which starts later agrees with them. */
export function readLastGoodPolicy(path: string): Policy | undefined {
  try {
    return parsePolicy(JSON.parse(readFileSync(copyOf(path), "utf8")), path);
  } catch {
    // There is no usable copy, and the caller has the file's own problem to report.
    return undefined;
  }
}

const copyOf = (path: string) => statePaths(dirname(path)).lastGoodPolicy;
const complain = (error: unknown) => log.error(`${messageOf(error)} The last good policy stays in force.`);

function keepCopy(copy: string, content: string): void {
  try {
    if (!existsSync(copy) || readFileSync(copy, "utf8") !== content) writePrivateFile(copy, content);
  } catch (error) {
    log.warn(`Can't keep a copy of the policy: ${messageOf(error)}.`);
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
