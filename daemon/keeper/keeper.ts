import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Job, JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Grant } from "../../common/gen/farhand/v1/keeper_pb.ts";
import { log } from "../../common/log.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { askHost } from "../approvals/hosts.ts";
import { type Audit, openAudit } from "../audit/audit.ts";
import { writeAttachment } from "../files/attachment.ts";
import { sightingOf } from "../files/sightings.ts";
import { isTyped, type JobEnd, type Journal } from "../jobs/journal.ts";
import { SpoolWriter } from "../jobs/spool.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { LimitWatch } from "../limits/limit-watch.ts";
import { forgetClone } from "../policy/clone-record.ts";
import { LivePolicy } from "../policy/live-policy.ts";
import { attachmentsOf, ownFolderOf } from "../policy/own-folder.ts";
import { birthOf } from "../processes/process-table.ts";
import { treeIdOf } from "../processes/process-tree.ts";
import { Denial } from "../sandbox/file-access.ts";
import { removeDeadLinks } from "../sandbox/macos/job-folder.ts";
import { removeFolder, scopeFolderOf } from "../sandbox/scope-folders.ts";
import { RunningCommand } from "./command.ts";
import { watchForCue } from "./cue.ts";
import { requireNoTrustedCommand } from "./fallen-trust.ts";
import { doFileJob } from "./file-jobs.ts";
import { doFolderJob } from "./folder-jobs.ts";
import { InPlaceWatch } from "./in-place-watch.ts";
import { endedEntry, startedEntry } from "./job-audit.ts";
import { keepAwake } from "./keep-awake.ts";
import { Launcher } from "./launcher.ts";
import { Masking } from "./masking.ts";
import { outputPage } from "./output-page.ts";
import { ScopePorts } from "./ports/scope-ports.ts";
import type { Typing } from "./typing.ts";

/** A command that ends within this time costs the daemon one notice, not two. */
const START_NOTICE_MS = 10;
const OUTPUT_NOTICE_MS = 10;
const JOURNAL_RETRY_MS = 1000;

/** Carries out jobs, and holds each from its journalled start until its journalled end. */
export class Keeper extends EventEmitter<{ changed: [jobId: string]; output: [jobId: string] }> {
  readonly ports: ScopePorts;
  readonly #id: string;
  readonly #journal: Journal;
  readonly #paths: StatePaths;
  readonly #audit: Audit;
  readonly #policy: LivePolicy;
  readonly #launcher: Launcher;
  readonly #inPlace: InPlaceWatch;
  readonly #limits: LimitWatch;
  readonly #masking: Masking;
  readonly #reviewWakefulness: () => void;
  readonly #held = new Map<string, Job>();
  readonly #commands = new Map<string, RunningCommand>();
  readonly #lastFileJobs = new Map<string, Promise<unknown>>();
  readonly #grown = new Set<string>();

  constructor(id: string, journal: Journal, paths: StatePaths) {
    super();
    this.#id = id;
    this.#journal = journal;
    this.#paths = paths;
    this.#audit = openAudit(paths);
    const policy = new LivePolicy(paths.policy);
    this.#policy = policy;
    this.#inPlace = new InPlaceWatch(journal, paths.home, () => policy.current());
    this.#reviewWakefulness = keepAwake(() => this.#commands.size > 0 && policy.current().keepAwake);
    policy.on("change", this.#reviewWakefulness);
    this.#limits = new LimitWatch(() => policy.current().limits);
    this.#masking = new Masking(journal, paths);
    this.ports = new ScopePorts({
      keeperId: id,
      commandsOf: (scope) =>
        [...this.#commands].flatMap(([jobId, { serving }]) => {
          const job = this.#held.get(jobId);
          return serving && job?.scope === scope && job.operation.case === "command" ? serving : [];
        }),
      policy: () => policy.current(),
      isPaused: () => journal.isPaused,
      audit: this.#audit,
    });
    this.#launcher = new Launcher(id, {
      masking: this.#masking,
      paths,
      policy: () => policy.current(),
      audit: this.#audit,
      askHost: (question, { signal }) =>
        askHost(journal, question, { signal, onChange: () => this.emit("changed", question.jobId) }),
    });
  }

  get isIdle(): boolean {
    return this.#held.size === 0;
  }

  /**
   * Whether a git history is being searched for hidden files. Another keeper can resume the search, but only once it
   * has a job to run.
   */
  get isSearching(): boolean {
    return this.#masking.isSearching;
  }

  /**
   * The only place where a job starts. Nothing runs unless this keeper is the one that claims the job in the journal.
   */
  launch(grant: Grant): void {
    const job = this.#journal.start(grant.jobId, this.#id);
    if (job) void this.#hold(job, grant);
    else this.emit("changed", grant.jobId);
  }

  stop(jobId: string, reason: string): void {
    this.#commands.get(jobId)?.stop(reason);
  }

  stopAll(reason: string): void {
    for (const command of this.#commands.values()) command.stop(reason);
  }

  /** Call just before the process exits. */
  close(): void {
    this.#launcher.close();
  }

  async #hold(job: Job, grant: Grant): Promise<void> {
    const { jobId } = grant;
    this.#held.set(jobId, job);
    const isAudited = this.#typingOf(job)?.isAuditDue(job) ?? true;
    if (isAudited) this.#audit(startedEntry(job, grant));
    const output = new SpoolWriter(this.#paths.spool, jobId);
    const end = await this.#perform(job, grant, output).catch(failure);
    output.close();
    const reason = [end.reason, output.warning].filter(Boolean).join(" ");
    if (isAudited || end.state !== JobState.EXITED) this.#audit(endedEntry(job, grant, { ...end, reason }));
    await this.#recordEnd(jobId, { ...end, reason, outputSize: output.size });
    this.#held.delete(jobId);
    this.emit("changed", jobId);
  }

  async #perform(job: Job, grant: Grant, output: SpoolWriter): Promise<JobEnd> {
    requireNoTrustedCommand(job, this.#held, this.#journal);
    this.#typingOf(job)?.take(job);
    const { operation } = job;
    const done = (result: string | Uint8Array) => {
      output.write(Buffer.from(result));
      return { state: JobState.EXITED, exitCode: 0 };
    };
    switch (operation.case) {
      case "command": {
        // A job with no `reach` was started directly by a person, who can see the files.
        if (job.reach) this.#masking.requireNoNewMask(job.scope, operation.value.line);
        const treeId = treeIdOf(this.#id, grant.jobId);
        const prepare = async () => {
          await this.#inPlace.before(job, grant);
          return this.#launcher.prepare(job, operation.value, grant);
        };
        const command = new RunningCommand({ ...operation.value, grant, treeId, prepare }, this.#limits);
        const running = this.#supervise(command, grant.jobId, output, operation.value.cue);
        const succeeded = running.then(({ exitCode }) => exitCode === 0).catch(() => false);
        return running.finally(async () => this.#inPlace.after(job, grant, await succeeded));
      }
      case "read":
      case "write":
      case "edit": {
        const work = () =>
          this.#launcher.withFile(job, grant, operation.case === "read" ? "read" : "write", (file, mask) =>
            doFileJob(operation, file, output, {
              sighting: sightingOf(this.#journal, job.scope, file.path),
              mask,
              requireNoNewMask: (written, replaced) => this.#masking.requireNoNewMask(job.scope, written, replaced),
            }),
          );
        return this.#inTurn(job.scope, operation.case === "read" ? work : () => this.#inPlace.around(job, grant, work));
      }
      case "folderWork": {
        const { home, folder: state } = this.#paths;
        const machine = { launcher: this.#launcher, policy: this.#policy.current(), home, state };
        return doFolderJob(job, operation.value, grant, machine, (prepare, onOutput) => {
          const treeId = treeIdOf(this.#id, grant.jobId);
          const command = new RunningCommand({ pty: false, takesInput: false, grant, treeId, prepare }, this.#limits);
          return this.#supervise(command, grant.jobId, output, "", onOutput);
        });
      }
      case "input": {
        const command = this.#running(operation.value.jobId);
        // Typing into a shell is running commands, so the input needs an unconfined grant too.
        if (!command.isConfined && !grant.unconfined) {
          throw new Denial(
            `Command ${operation.value.jobId} runs unconfined, so it takes no input.`,
            "Put it in the command.",
          );
        }
        return done(await command.type(operation.value));
      }
      case "resize":
        return done(await this.#running(operation.value.jobId).resize(operation.value));
      case "attach":
        return done(writeAttachment(attachmentsOf(job.scope, this.#paths.home), operation.value));
      case "discard":
        await removeFolder(attachmentsOf(job.scope, this.#paths.home));
        await removeFolder(ownFolderOf(job.scope, this.#paths.home));
        forgetClone(this.#paths.folder, ownFolderOf(job.scope, this.#paths.home));
        await removeFolder(scopeFolderOf(this.#paths.scopes, job.scope));
        if (process.platform === "darwin") removeDeadLinks();
        return done("");
      case "output":
        return done(outputPage(this.#journal, this.#paths.spool, operation.value));
      case undefined:
        throw new Problem("The job has no operation.");
    }
  }

  /** A scope's file jobs take effect in the order of their launch. */
  #inTurn(scope: string, work: () => Promise<JobEnd>): Promise<JobEnd> {
    const turn = (this.#lastFileJobs.get(scope) ?? Promise.resolve()).then(work, work);
    this.#lastFileJobs.set(scope, turn);
    return turn.finally(() => {
      if (this.#lastFileJobs.get(scope) === turn) this.#lastFileJobs.delete(scope);
    });
  }

  /** Undefined unless a person typed the job, and its command is running. */
  #typingOf(job: Job): Typing | undefined {
    const { value } = job.operation;
    return isTyped(job) && value && "jobId" in value ? this.#commands.get(value.jobId)?.typing : undefined;
  }

  #running(jobId: string): RunningCommand {
    const command = this.#commands.get(jobId);
    if (!command) throw new Problem(`Command ${jobId} isn't running, so it takes no input.`);
    return command;
  }

  async #supervise(
    command: RunningCommand,
    jobId: string,
    output: SpoolWriter,
    cue: string,
    onOutput?: (data: Uint8Array) => void,
  ): Promise<JobEnd> {
    const isCue = watchForCue(cue);
    this.#commands.set(jobId, command);
    this.#reviewWakefulness();
    try {
      return await command.run({
        started: (pid) => {
          this.#note(jobId, "process id", () => this.#journal.recordLeader(jobId, pid, birthOf(pid)));
          setTimeout(() => this.#held.has(jobId) && this.emit("changed", jobId), START_NOTICE_MS);
        },
        output: (data) => {
          output.write(data);
          onOutput?.(data);
          if (isCue(data)) this.#note(jobId, "cue", () => this.#journal.recordCue(jobId));
          this.#announceOutput(jobId);
        },
      });
    } finally {
      this.#commands.delete(jobId);
      this.#reviewWakefulness();
    }
  }

  #announceOutput(jobId: string): void {
    if (this.#grown.has(jobId)) return;
    this.#grown.add(jobId);
    setTimeout(() => {
      this.#grown.delete(jobId);
      if (this.#held.has(jobId)) this.emit("output", jobId);
    }, OUTPUT_NOTICE_MS);
  }

  #note(jobId: string, what: string, record: () => void): void {
    try {
      record();
    } catch (error) {
      // The command is already running, so carry on. Its process tree can still be found by id, and its end is
      // reported.
      log.warn(`Can't journal a command's ${what}: ${messageOf(error)}.`, { job: jobId });
    }
  }

  /** The journal is the only record of a job's end, so this retries for as long as the disk is full. */
  async #recordEnd(jobId: string, end: JobEnd): Promise<void> {
    for (let attempt = 0; ; attempt++) {
      try {
        this.#journal.end(jobId, end);
        return;
      } catch (error) {
        if (attempt === 0) log.error(`Can't journal a job's end: ${messageOf(error)}. Retrying.`, { job: jobId });
        await sleep(JOURNAL_RETRY_MS);
      }
    }
  }
}

function failure(error: unknown): JobEnd {
  const reason = error instanceof Problem ? error.message : `The machine couldn't do it: ${messageOf(error)}.`;
  return { state: error instanceof Denial ? JobState.DENIED : JobState.FAILED, reason: reason.replace("\n", " ") };
}
