/** Each outsider's task has package caches of its own, so that it can't poison another task's. They lie beside its /tmp. */

import { execFile } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { programPath } from "../processes/programs.ts";
import { DISCARDED, removeFolder } from "./scope-folders.ts";

const CACHES = "caches";
/** The limit on the total size of the caches of tasks that have no running job. */
const MAX_IDLE_BYTES = 10 * 2 ** 30;
const TRIM_EVERY_MS = 60_000;

export class OutsiderCaches {
  readonly #scopes: string;
  readonly #maxIdleBytes: number;
  /** The scope's folder of each running job. */
  readonly #inUse: string[] = [];
  #trimAt = 0;

  constructor(scopes: string, maxIdleBytes = MAX_IDLE_BYTES) {
    this.#scopes = scopes;
    this.#maxIdleBytes = maxIdleBytes;
  }

  /** `tmp` is the scope's /tmp. `release` resolves once any trimming that it has started is done. */
  use(tmp: string): { source: string; release(): Promise<void> } {
    const scope = dirname(tmp);
    const source = join(scope, CACHES, "cache");
    mkdirSync(source, { recursive: true, mode: 0o700 });
    this.#inUse.push(scope);
    const release = async () => {
      this.#inUse.splice(this.#inUse.indexOf(scope), 1);
      if (performance.now() < this.#trimAt) return;
      this.#trimAt = Number.POSITIVE_INFINITY;
      await this.#trim().catch((error) => log.warn(`Can't trim the caches of outsiders' tasks: ${messageOf(error)}.`));
      this.#trimAt = performance.now() + TRIM_EVERY_MS;
    };
    return { source, release };
  }

  /** Empties the least recently used caches until the rest fit. */
  async #trim(): Promise<void> {
    const newestFirst = readdirSync(this.#scopes)
      .map((name) => join(this.#scopes, name))
      .filter((scope) => !this.#inUse.includes(scope) && existsSync(join(scope, CACHES)))
      .sort((one, other) => statSync(other).mtimeMs - statSync(one).mtimeMs);
    let room = this.#maxIdleBytes;
    for (const scope of newestFirst) {
      const bytes = await bytesIn(join(scope, CACHES));
      if (bytes <= room) room -= bytes;
      else if (!this.#inUse.includes(scope)) await this.#empty(join(scope, CACHES));
    }
  }

  /** The folders themselves stay, because a sandbox that was built ahead has them mounted. */
  #empty(caches: string): Promise<void> {
    const bin = mkdtempSync(join(this.#scopes, DISCARDED));
    for (const cache of readdirSync(caches)) {
      for (const name of readdirSync(join(caches, cache)))
        renameSync(join(caches, cache, name), join(bin, `${cache}.${name}`));
    }
    return removeFolder(bin);
  }
}

/** A folder that can't be measured whole counts as too large. */
function bytesIn(folder: string): Promise<number> {
  return new Promise((resolve) =>
    execFile("du", ["-sk", folder], { env: { PATH: programPath() } }, (error, printed) =>
      resolve(error ? Number.POSITIVE_INFINITY : Number.parseInt(printed, 10) * 1024),
    ),
  );
}
