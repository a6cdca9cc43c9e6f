import { EventEmitter } from "node:events";
import { type Job, JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import type { PortRequest } from "../../common/gen/farhand/v1/port_pb.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { Books } from "../approvals/answers.ts";
import { clearJob } from "../approvals/clearance.ts";
import { type Audit, auditTrouble } from "../audit/audit.ts";
import { auditRefusal } from "../audit/refusal.ts";
import type { JobEnd, JobRecord, Journal } from "../jobs/journal.ts";
import { STOPPED_ON_REQUEST } from "../jobs/rules.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { checkJob, keepsPath } from "../policy/check.ts";
import type { LivePolicy } from "../policy/live-policy.ts";
import type { SandboxStatus } from "../sandbox/self-test.ts";
import type { KeeperConnection, PortAnswer } from "./keeper-connection.ts";
import { Keepers } from "./keepers.ts";

const MAX_LAUNCH_ATTEMPTS = 3;
const RETRY_MS = 1000;

/** A job that was sent to a keeper. Only the journal knows whether it has started. */
interface Handover {
  /** Undefined while the job waits to be sent again. */
  keeperId: string | undefined;
  attempts: number;
}

/** Moves journalled jobs along: from waiting, through the policy check and any approval, to a keeper. It spawns none itself. */
export class Runner extends EventEmitter<{ changed: [jobId: string]; output: [jobId: string]; advanced: [] }> {
  readonly #journal: Journal;
  readonly #audit: Audit;
  readonly #sandbox: SandboxStatus;
  readonly #policy: LivePolicy;
  readonly #paths: StatePaths;
  readonly #keepers: Keepers;
  readonly #handovers = new Map<string, Handover>();
  /** Jobs accepted by an earlier daemon. They wait, because the brain may have been trying to cancel them since. */
  readonly #heldBack: Set<string>;
  /** Running jobs as last announced, each with whether its keeper has been told to stop it. */
  readonly #running = new Map<string, { stopSent: boolean }>();
  /** Jobs last announced as awaiting approval. */
  readonly #awaiting = new Set<string>();
  #retry: NodeJS.Timeout | undefined;

  constructor({ journal, audit }: Books, policy: LivePolicy, paths: StatePaths, sandbox: SandboxStatus) {
    super();
    this.#journal = journal;
    this.#audit = audit;
    this.#sandbox = sandbox;
    this.#policy = policy;
    this.#paths = paths;
    const unstarted = [...journal.inState(JobState.AWAITING_APPROVAL), ...journal.inState(JobState.ACCEPTED)];
    this.#heldBack = new Set(unstarted.map(({ id }) => id));
    this.#keepers = new Keepers(journal, paths)
      .on("connected", () => this.advance())
      .on("jobChanged", (jobId) => this.#answered(jobId))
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

  /** Updates keepers and listeners to match the journal. Safe to call at any time. */
  advance(keeperFailure?: string): void {
    try {
      // Reading in this order means that a job whose state advances meanwhile is seen twice, never missed.
      const awaiting = this.#journal.inState(JobState.AWAITING_APPROVAL);
      const waiting = this.#journal.inState(JobState.ACCEPTED);
      const running = this.#journal.inState(JobState.RUNNING);
      const open = new Set([...awaiting, ...waiting, ...running].map(({ id }) => id));
      for (const id of new Set([
        ...this.#handovers.keys(),
        ...this.#running.keys(),
        ...this.#heldBack,
        ...this.#awaiting,
      ])) {
        if (!open.has(id)) this.#announceEnd(id);
      }
      for (const { id } of awaiting) this.#awaiting.add(id);
      for (const { id } of [...waiting, ...running]) if (this.#awaiting.delete(id)) this.emit("changed", id);
      for (const job of running) this.#track(job);
      if (!this.#journal.isPaused) this.#launchWaiting(waiting, running, keeperFailure);
      this.emit("advanced");
    } catch (error) {
      if (!this.#retry) log.error(`Can't move jobs along: ${messageOf(error)}. Retrying.`);
      clearTimeout(this.#retry);
      this.#retry = setTimeout(() => this.advance(), RETRY_MS);
      return;
    }
    clearTimeout(this.#retry);
    this.#retry = undefined;
  }

  /** Stops a job when the journal can't record the request. That job may be the one that filled the disk. */
  stopUnrecorded(jobId: string): void {
    const record = this.#journal.find(jobId);
    if (record?.state !== JobState.RUNNING || !record.keeper) return;
    this.#keepers.withId(record.keeper).send({ case: "stop", value: { jobId, reason: STOPPED_ON_REQUEST } });
  }

  /** Forwards the request to the keeper that holds the connection, or else the scope's commands. Never rejects. */
  async askForPort(request: PortRequest): Promise<PortAnswer> {
    const { scope, connectionId, ask } = request;
    const isServing = (job: JobRecord) => job.isCommand && job.scope === scope;
    try {
      const id = connectionId.split(".")[0] || this.#journal.inState(JobState.RUNNING).find(isServing)?.keeper;
      const keeper = id ? this.#keepers.find(id) : undefined;
      if (keeper) return await keeper.askForPort(request);
      return ask.case === "list" ? {} : { refusal: "The task has no command running." };
    } catch (error) {
      return { refusal: `The machine failed: ${messageOf(error)}.` };
    }
  }

  #announceEnd(id: string): void {
    this.#handovers.delete(id);
    this.#running.delete(id);
    this.#heldBack.delete(id);
    this.#awaiting.delete(id);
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
      if (this.#launch(record.id, running, keeperFailure)) room -= record.isCommand;
    }
  }

  /** Returns whether the job is on its way to a keeper. */
  #launch(id: string, running: JobRecord[], keeperFailure: string | undefined): boolean {
    const job = this.#journal.offerOf(id);
    if (!job) return true;
    const findJob = (jobId: string) => this.#journal.find(jobId);
    const policy = this.#policy.current();
    // The job stays in the journal, and the corrected policy decides about it.
    if (policy.problem) return false;
    const unrecorded = auditTrouble(this.#paths);
    if (unrecorded) return this.#refuse(id, { state: JobState.DENIED, reason: unrecorded });
    const verdict = checkJob(job, { policy, home: this.#paths.home, findJob, sandbox: this.#sandbox });
    if (verdict.kind === "refused") return this.#refuse(id, verdict.end);
    const clearance = clearJob(this.#journal, policy, id, job, verdict);
    if (clearance.kind === "refused") return this.#refuse(id, clearance.end);
    if (clearance.kind === "held") {
      this.#awaiting.add(id);
      this.emit("changed", id);
      return false;
    }

    const attempts = this.#handovers.get(id)?.attempts ?? 0;
    if (keeperFailure || attempts >= MAX_LAUNCH_ATTEMPTS) {
      const cause = keeperFailure ? `couldn't start: ${keeperFailure}` : "kept failing to take the job";
      const reason = `The machine's keeper ${cause}. Its owner will find why in ${this.#paths.keeperLog}.`;
      return this.#refuse(id, { state: JobState.FAILED, reason });
    }
    const keeper = this.#keeperFor(job, running);
    if (keeper.isConnected) {
      const { path, timeoutSeconds, profile } = verdict;
      const unconfined = !clearance.confined;
      const value = { jobId: id, path, timeoutSeconds, profile, unconfined, keepsPath: keepsPath(this.#sandbox) };
      keeper.send({ case: "launch", value });
      this.#handovers.set(id, { keeperId: keeper.id, attempts: attempts + 1 });
    }
    return true;
  }

  #refuse(id: string, end: JobEnd): false {
    if (!this.#journal.withdraw(id, end)) return false;
    auditRefusal(this.#audit, this.#journal.find(id));
    this.#announceEnd(id);
    return false;
  }

  /**
   * Input goes to the keeper that runs the command. Other jobs go to the keeper that holds their scope's network and
   * overlays.
   */
  #keeperFor({ operation, scope, clone }: Job, running: JobRecord[]): KeeperConnection {
    const isForCommand = operation.case === "input" || operation.case === "resize";
    const target = isForCommand ? this.#journal.find(operation.value.jobId) : undefined;
    if (target?.state === JobState.RUNNING && target.keeper) return this.#keepers.withId(target.keeper);
    const shares = (job: JobRecord) =>
      (operation.case === "command" || clone) && job.isCommand && scope && job.scope === scope;
    const sibling = running.find(shares);
    const holder = sibling?.keeper ? this.#keepers.withId(sibling.keeper) : undefined;
    return holder?.isConnected ? holder : this.#keepers.own();
  }

  /**
   * A keeper answers every launch. If the job is still waiting, the machine was paused first, so send it again later.
   */
  #answered(jobId: string): void {
    const handover = this.#handovers.get(jobId);
    if (handover) handover.keeperId = undefined;
    this.advance();
  }

  /** Resends what the keeper may have missed. That is safe, because the journal lets a job start only once. */
  #takeBack(keeperId: string): void {
    for (const handover of this.#handovers.values()) {
      if (handover.keeperId === keeperId) handover.keeperId = undefined;
    }
    for (const tracked of this.#running.values()) tracked.stopSent = false;
    this.advance();
  }
}
