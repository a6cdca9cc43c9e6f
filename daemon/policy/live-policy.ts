import { EventEmitter } from "node:events";
import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { log } from "../../common/log.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { readTomlFile } from "../../common/toml-file.ts";
import { statePaths } from "../jobs/state-folder.ts";
import { type Policy, parsePolicy } from "./policy.ts";
import { loadProfile } from "./profile.ts";

const POLL_MS = 2000;

/**
 * If `problem` is set, the file or its profile is broken or missing, and nothing new may be granted. The settings are
 * then the last good ones. They serve only to describe the machine, and for what running jobs already have.
 */
export type PolicyInForce = Policy & { problem?: string | undefined };

/** Follows the policy file as it is edited. */
export class LivePolicy extends EventEmitter<{ change: [] }> {
  readonly #path: string;
  /** Identifies the version of the file that was last read without a problem. */
  #stamp: string | undefined;
  /** What the policy's profile hides. An edit to that counts as a change of the policy. */
  #profileHides = "";
  #policy: PolicyInForce;

  constructor(path: string) {
    super();
    this.#path = path;
    this.#policy = readLastGoodPolicy(path) ?? parsePolicy({ workspaces: [] }, path);
    this.#refresh();
    setInterval(() => this.current(), POLL_MS).unref();
  }

  /** Checks the file on every call, so that an edit applies to the very next job. */
  current(): PolicyInForce {
    const before = this.#policy;
    this.#refresh();
    if (this.#policy === before) return before;
    if (!this.#policy.problem) log.info("Reloaded the policy.");
    setImmediate(() => this.emit("change"));
    return this.#policy;
  }

  #refresh(): void {
    try {
      const stamp = stampOf(this.#path);
      const hides = () => loadProfile(this.#policy.profile, dirname(this.#path)).hide.join("\0");
      if (stamp === this.#stamp && hides() === this.#profileHides) return;
      this.#policy = this.#read();
      [this.#stamp, this.#profileHides] = [stamp, hides()];
    } catch (error) {
      this.#stamp = undefined;
      const problem = messageOf(error).replaceAll("\n", " ");
      if (problem === this.#policy.problem) return;
      this.#policy = { ...this.#policy, problem };
      log.error(`${problem} New jobs wait until the policy is corrected.`);
    }
  }

  #read(): Policy {
    const table = readTomlFile(this.#path);
    if (!table) throw noPolicy(this.#path);
    const policy = parsePolicy(table, this.#path);
    loadProfile(policy.profile, dirname(this.#path));
    keepCopy(copyOf(this.#path), JSON.stringify(table));
    return policy;
  }
}

export const noPolicy = (path: string) =>
  new Problem(`There is no policy at ${path}.`, "Write one with `farhand-daemon workspace add DIR`.");

/**
 * The policy as it was when a daemon or keeper last found it valid. A process that starts while the file is broken then
 * agrees with the others.
 */
export function readLastGoodPolicy(path: string): Policy | undefined {
  try {
    return parsePolicy(JSON.parse(readFileSync(copyOf(path), "utf8")), path);
  } catch {
    // There is no usable copy, and the caller has the file's own problem to report.
    return undefined;
  }
}

const copyOf = (path: string) => statePaths(dirname(path)).lastGoodPolicy;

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
