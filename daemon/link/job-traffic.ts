import { type Job, JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Answer, BrainFrame, Cancel, Welcome } from "../../common/gen/farhand/v1/link_pb.ts";
import { ID_PATTERN } from "../../common/limits.ts";
import { auditRefusal } from "../audit/refusal.ts";
import { reportOf } from "../jobs/report.ts";
import { receiveCancel, receiveOffer } from "../jobs/rules.ts";
import { SpoolReader } from "../jobs/spool.ts";
import { Fetches } from "./fetches.ts";
import { collectWhenQuiet } from "./garbage.ts";
import { approvalsOf, infoOf, type Machine } from "./machine.ts";
import type { Outbox } from "./outbox.ts";
import { answerPortRequests } from "./port-requests.ts";

const PROGRESS_MS = 1000;
/** Reports of a job's start wait this long, so a job that ends sooner costs the brain one report instead of three. */
const START_NEWS_MS = 20;
/** A brain sends its cancellations first on a new link. Jobs from an earlier daemon wait this long for them. */
const CANCELS_DUE_MS = 1000;

/** Handles all frames on one link after Welcome, except heartbeats. */
export class JobTraffic {
  readonly #machine: Machine;
  readonly #outbox: Outbox;
  readonly #fetches: Fetches;
  readonly #answerPortRequest: ReturnType<typeof answerPortRequests>;
  /** Timers for delayed reports, by job id. */
  readonly #progress = new Map<string, NodeJS.Timeout>();
  readonly #cancelsDue: NodeJS.Timeout;

  constructor(machine: Machine, outbox: Outbox, welcome: Welcome) {
    const { journal, runner, policy, owner, projects, spool } = machine;
    this.#machine = machine;
    this.#outbox = outbox;
    this.#fetches = new Fetches(journal, spool, outbox);
    this.#answerPortRequest = answerPortRequests(runner, outbox);
    const unknown = welcome.unknownJobIds.filter((id) => ID_PATTERN.test(id));
    for (const id of [...journal.unacknowledgedIds(), ...unknown]) this.#report(id);
    this.#cancelsDue = setTimeout(() => runner.releaseHeldBack(), CANCELS_DUE_MS);
    runner.on("changed", this.#onChanged).on("output", this.#onOutput);
    policy.on("change", this.sendInfo);
    owner.on("info", this.sendInfo).on("approvals", this.#sendApprovals);
    this.#sendApprovals();
    projects.on("change", this.#sendProjects).refreshIfStale();
    this.#sendProjects();
  }

  receive(frame: BrainFrame["frame"]): void {
    collectWhenQuiet();
    const { journal } = this.#machine;
    if (frame.case === "offer") this.#offer(frame.value);
    if (frame.case === "cancel") this.#cancel(frame.value);
    if (frame.case === "answer") this.#relay(frame.value);
    if (frame.case === "acknowledgement") journal.acknowledge(frame.value.jobId);
    if (frame.case === "fetchOutput") this.#fetches.receive(frame.value);
    if (frame.case === "portRequest") this.#answerPortRequest(frame.value);
  }

  readonly sendInfo = () => {
    this.#outbox.put("control", "info", () => ({ case: "info", value: infoOf(this.#machine) }));
  };

  close(): void {
    this.#machine.runner.off("changed", this.#onChanged).off("output", this.#onOutput);
    this.#machine.policy.off("change", this.sendInfo);
    this.#machine.owner.off("info", this.sendInfo).off("approvals", this.#sendApprovals);
    this.#machine.projects.off("change", this.#sendProjects);
    for (const timer of [this.#cancelsDue, ...this.#progress.values()]) clearTimeout(timer);
    this.#fetches.close();
  }

  #offer(job: Job): void {
    const { journal, audit } = this.#machine;
    const isNew = !journal.find(job.ticket?.id ?? "");
    const id = receiveOffer(journal, job);
    if (isNew) auditRefusal(audit, journal.find(id));
    this.#machine.projects.refreshIfStale();
    this.#answer(id);
  }

  #cancel(cancel: Cancel): void {
    const { journal, audit } = this.#machine;
    try {
      const before = journal.find(cancel.ticket?.id ?? "");
      const id = receiveCancel(journal, cancel);
      if (before && before.state < JobState.RUNNING) auditRefusal(audit, journal.find(id));
      this.#answer(id);
    } catch (error) {
      if (cancel.ticket && !cancel.onlyIfUnstarted) this.#machine.runner.stopUnrecorded(cancel.ticket.id);
      throw error;
    }
  }

  #relay(answer: Answer): void {
    this.#machine.owner.receive(answer);
    this.#sendApprovals();
  }

  readonly #sendApprovals = () => {
    this.#outbox.put("control", "approvals", () => ({ case: "approvals", value: approvalsOf(this.#machine) }));
  };

  readonly #sendProjects = () => {
    this.#outbox.put("output", "projects", () => {
      const { projects } = this.#machine.projects;
      return projects && { case: "projects", value: { projects } };
    });
  };

  #answer(id: string): void {
    this.#machine.runner.advance();
    this.#onChanged(id);
  }

  readonly #onChanged = (id: string) => {
    const state = this.#machine.journal.find(id)?.state;
    if (state === JobState.ACCEPTED || state === JobState.RUNNING) this.#reportIn(START_NEWS_MS, id);
    else this.#report(id);
    this.#fetches.wake(id);
  };

  readonly #onOutput = (id: string) => {
    this.#fetches.wake(id);
    if (!this.#progress.has(id)) this.#reportIn(PROGRESS_MS, id);
  };

  #reportIn(ms: number, id: string): void {
    clearTimeout(this.#progress.get(id));
    const timer = setTimeout(() => this.#report(id), ms);
    this.#progress.set(id, timer);
  }

  #report(id: string): void {
    clearTimeout(this.#progress.get(id));
    this.#progress.delete(id);
    this.#outbox.put("report", id, () => {
      const record = this.#machine.journal.find(id);
      return record && { case: "report", value: reportOf(record, new SpoolReader(this.#machine.spool, id)) };
    });
  }
}
