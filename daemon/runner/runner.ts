import { EventEmitter } from "node:events";
import { type Job, JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { JobEnd, JobRecord, Journal } from "../jobs/journal.ts";
import { STOPPED_ON_REQUEST } from "../jobs/rules.ts";
import { checkJob } from "../policy/check.ts";
import type { LivePolicy } from "../policy/live-policy.ts";
import type { StatePaths } from "../state-folder.ts";
import type { KeeperConnection } from "./keeper-connection.ts";
import { Keepers } from "./keepers.ts";

const MAX_LAUNCH_ATTEMPTS = 3;
const RETRY_MS = 1000;

/** A job handed to a keeper. Whether it has started is for the journal to say. */
interface Handover {
  /** Nothing while the job waits to be handed over again. */
  keeperId: string | undefined;
  attempts: number;
}

/** Moves journalled jobs along: from waiting, through the policy check, to a keeper. It spawns none itself. */
export class Runner extends EventEmitter<{ changed: [jobId: string]; output: [jobId: string] }> {
  readonly #journal: Journal;
  readonly #policy: LivePolicy;
  readonly #paths: StatePaths;
  readonly #keepers: Keepers;
  readonly #handovers = new Map<string, Handover>();
  /** Accepted by an earlier daemon. The brain may have been trying to cancel them ever since. */
  readonly #heldBack: Set<string>;
  /** Running jobs as last announced, each with whether its keeper has been told to stop it. */
  readonly #running = new Map<string, { stopSent: boolean }>();
  #retry: NodeJS.Timeout | undefined;

  constructor(journal: Journal, policy: LivePolicy, paths: StatePaths) {
    super();
    this.#journal = journal;
    this.#policy = policy;
    this.#paths = paths;
    this.#heldBack = new Set(journal.inState(JobState.ACCEPTED).map(({ id }) => id));
    this.#keepers = new Keepers(journal, paths)
      .on("connected", () => this.advance())
      .on("jobChanged", () => this.advance())
      .on("outputGrew", (jobId) => this.emit("output", jobId))
      .on("interrupted", (keeperId) => this.#takeBack(keeperId))
      .on("failedToStart", (cause) => this.advance(cause));
    this.#keepers.findEarlier();
    policy.on("change", () => this.advance());
    this.advance();
  }

  /** Call once the brain has had the chance to cancel the jobs that were waiting when this daemon started. */
  releaseHeldBack(): void {
    this.#heldBack.clear();
    this.advance();
  }

  /** Brings keepers and listeners into line with the journal. Safe to call at any time. */
  advance(keeperFailure?: string): void {
    try {
      // Read in this order, a job that a keeper starts meanwhile is seen twice and never missed.
      const waiting = this.#journal.inState(JobState.ACCEPTED);
      const running = this.#journal.inState(JobState.RUNNING);
      const open = new Set([...waiting, ...running].map(({ id }) => id));
      for (const id of new Set([...this.#handovers.keys(), ...this.#running.keys(), ...this.#heldBack])) {
        if (!open.has(id)) this.#announceEnd(id);
      }
      for (const job of running) this.#track(job);
      this.#launchWaiting(waiting, running, keeperFailure);
    } catch (error) {
      if (!this.#retry) log.error(`Can't move jobs along: ${messageOf(error)}. Retrying.`);
      clearTimeout(this.#retry);
      this.#retry = setTimeout(() => this.advance(), RETRY_MS);
      return;
    }
    clearTimeout(this.#retry);
    this.#retry = undefined;
  }

  /** For when the journal can't record a stop: the job to be stopped may be the one that filled the disk. */
  stopUnrecorded(jobId: string): void {
    const record = this.#journal.find(jobId);
    if (record?.state !== JobState.RUNNING || !record.keeper) return;
    this.#keepers.withId(record.keeper).send({ case: "stop", value: { jobId, reason: STOPPED_ON_REQUEST } });
  }

  #announceEnd(id: string): void {
    this.#handovers.delete(id);
    this.#running.delete(id);
    this.#heldBack.delete(id);
    this.emit("changed", id);
  }

  #track({ id, keeper: keeperId, stopReason }: JobRecord): void {
    const tracked = this.#running.get(id) ?? { stopSent: false };
    if (!this.#running.has(id)) this.emit("changed", id);
    this.#running.set(id, tracked);
    this.#handovers.delete(id);
    const keeper = keeperId === null ? undefined : this.#keepers.withId(keeperId);
    if (stopReason === null || tracked.stopSent || !keeper?.isConnected) return;
    keeper.send({ case: "stop", value: { jobId: id, reason: stopReason } });
    tracked.stopSent = true;
  }

  #launchWaiting(waiting: JobRecord[], running: JobRecord[], keeperFailure: string | undefined): void {
    const handedOver = ({ id }: JobRecord) => this.#running.has(id) || this.#handovers.get(id)?.keeperId !== undefined;
    const busy = new Set(
      [...running, ...waiting.filter(handedOver)].filter((job) => job.isCommand).map(({ id }) => id),
    );
    let room = this.#policy.current().maxJobs - busy.size;
    for (const record of waiting) {
      if (handedOver(record) || this.#heldBack.has(record.id) || (record.isCommand && room <= 0)) continue;
      if (this.#launch(record.id, keeperFailure)) room -= record.isCommand;
    }
  }

  /** Returns whether the job is on its way to a keeper. */
  #launch(id: string, keeperFailure: string | undefined): boolean {
    const job = this.#journal.offerOf(id);
    if (!job) return true;
    const findJob = (jobId: string) => this.#journal.find(jobId);
    const verdict = checkJob(job, {
      policy: this.#policy.current(),
      home: this.#paths.home,
      findJob,
      sandbox: { kind: "bubblewrap" },
    });
    if (verdict.kind === "refused") return this.#refuse(id, verdict.end);

    const attempts = this.#handovers.get(id)?.attempts ?? 0;
    if (keeperFailure || attempts >= MAX_LAUNCH_ATTEMPTS) {
      const cause = keeperFailure ? `couldn't start: ${keeperFailure}` : "kept failing to take the job";
      const reason = `The machine's keeper ${cause}. Its owner will find why in ${this.#paths.keeperLog}.`;
      return this.#refuse(id, { state: JobState.FAILED, reason });
    }
    const keeper = this.#keeperFor(job);
    if (keeper.isConnected) {
      keeper.send({
        case: "launch",
        value: { jobId: id, path: verdict.path, timeoutSeconds: verdict.timeoutSeconds, profile: verdict.profile },
      });
      this.#handovers.set(id, { keeperId: keeper.id, attempts: attempts + 1 });
    }
    return true;
  }

  #refuse(id: string, end: JobEnd): false {
    if (this.#journal.withdraw(id, end)) this.#announceEnd(id);
    return false;
  }

  /** Input goes to the keeper that holds the command, which may be an earlier daemon's. */
  #keeperFor({ operation }: Job): KeeperConnection {
    const target = operation.case === "input" ? this.#journal.find(operation.value.jobId) : undefined;
    return target?.state === JobState.RUNNING && target.keeper
      ? this.#keepers.withId(target.keeper)
      : this.#keepers.own();
  }

  /** Asking twice is harmless: the journal lets a job start only once. */
  #takeBack(keeperId: string): void {
    for (const handover of this.#handovers.values()) {
      if (handover.keeperId === keeperId) handover.keeperId = undefined;
    }
    for (const tracked of this.#running.values()) tracked.stopSent = false;
    this.advance();
  }
}
