import { randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { Journal } from "../jobs/journal.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { loginPath } from "../processes/login-path.ts";
import { KeeperConnection } from "./keeper-connection.ts";
import { startKeeperProcess } from "./keeper-process.ts";
import { endOrphans } from "./orphans.ts";

const JOURNAL_RETRY_MS = 1000;

interface KeepersEvents {
  connected: [];
  /** Requests to this keeper may have been lost, and the journal may have changed unannounced. */
  interrupted: [keeperId: string];
  failedToStart: [cause: string];
  jobChanged: [jobId: string];
  outputGrew: [jobId: string];
}

/**
 * Tracks every living keeper. New jobs go to one that this daemon started, while earlier daemons' keepers only finish
 * their jobs. So an upgrade takes effect with the next job, and disturbs no running one.
 */
export class Keepers extends EventEmitter<KeepersEvents> {
  readonly #journal: Journal;
  readonly #paths: StatePaths;
  readonly #loginPath = loginPath();
  readonly #living = new Map<string, KeeperConnection>();
  #own: KeeperConnection | undefined;

  constructor(journal: Journal, paths: StatePaths) {
    super();
    this.#journal = journal;
    this.#paths = paths;
  }

  /** Reattaches to the keepers that earlier daemons left, and clears away the dead ones. */
  findEarlier(): void {
    for (const name of readdirSync(this.#paths.keepers)) {
      if (name.endsWith(".lock")) this.withId(name.slice(0, -".lock".length));
    }
  }

  /** The keeper for new jobs, started if there is none. */
  own(): KeeperConnection {
    if (!this.#own) {
      this.#own = new KeeperConnection(this.#paths, randomBytes(8).toString("hex"));
      this.#living.set(this.#own.id, this.#own);
      void this.#start(this.#own);
    }
    return this.#own;
  }

  find(id: string): KeeperConnection | undefined {
    return this.#living.get(id);
  }

  withId(id: string): KeeperConnection {
    let keeper = this.#living.get(id);
    if (!keeper) {
      keeper = new KeeperConnection(this.#paths, id);
      this.#living.set(id, keeper);
      void this.#follow(keeper);
    }
    return keeper;
  }

  async #start(keeper: KeeperConnection): Promise<void> {
    try {
      await startKeeperProcess(this.#paths, keeper.id, await this.#loginPath);
    } catch (error) {
      this.#own = undefined;
      this.#living.delete(keeper.id);
      this.emit("failedToStart", messageOf(error));
      return;
    }
    await this.#follow(keeper);
  }

  async #follow(keeper: KeeperConnection): Promise<void> {
    await keeper.follow({
      connected: () => this.emit("connected"),
      interrupted: () => this.emit("interrupted", keeper.id),
      jobChanged: (jobId) => this.emit("jobChanged", jobId),
      outputGrew: (jobId) => this.emit("outputGrew", jobId),
    });
    if (this.#own === keeper) this.#own = undefined;
    try {
      await endOrphans(this.#journal, this.#paths, keeper.id);
    } catch (error) {
      // This is retried, because the runner looks up the keeper of every job that the journal still shows as running.
      log.error(`Can't end a dead keeper's jobs: ${messageOf(error)}. Retrying.`);
      await sleep(JOURNAL_RETRY_MS);
    }
    this.#living.delete(keeper.id);
    this.emit("interrupted", keeper.id);
  }
}
