import type { BrainFrame, Cancel, Welcome } from "../../common/gen/farhand/v1/link_pb.ts";
import { ID_PATTERN } from "../../common/limits.ts";
import type { Journal } from "../jobs/journal.ts";
import { reportOf } from "../jobs/report.ts";
import { receiveCancel, receiveOffer } from "../jobs/rules.ts";
import { SpoolReader } from "../jobs/spool.ts";
import type { LivePolicy } from "../policy/live-policy.ts";
import type { Runner } from "../runner/runner.ts";
import { Fetches } from "./fetches.ts";
import type { Outbox } from "./outbox.ts";

const PROGRESS_MS = 1000;
/** A brain sends its cancels first thing on a new link. This is how long they get to arrive. */
const CANCELS_DUE_MS = 1000;

/** What a link serves. */
export interface Machine {
  journal: Journal;
  runner: Runner;
  policy: LivePolicy;
  spool: string;
}

export function infoOf({ policy }: Machine) {
  return { platform: process.platform, arch: process.arch, workspaces: policy.current().workspaces };
}

/** Everything that passes on one link after Welcome, heartbeats aside. */
export class JobTraffic {
  readonly #machine: Machine;
  readonly #outbox: Outbox;
  readonly #fetches: Fetches;
  /** Jobs with new output, each waiting to be reported. */
  readonly #progress = new Map<string, NodeJS.Timeout>();
  readonly #cancelsDue: NodeJS.Timeout;

  constructor(machine: Machine, outbox: Outbox, welcome: Welcome) {
    const { journal, runner, policy, spool } = machine;
    this.#machine = machine;
    this.#outbox = outbox;
    this.#fetches = new Fetches(journal, spool, outbox);
    const unknown = welcome.unknownJobIds.filter((id) => ID_PATTERN.test(id));
    for (const id of [...journal.unacknowledgedIds(), ...unknown]) this.#report(id);
    this.#cancelsDue = setTimeout(() => runner.releaseHeldBack(), CANCELS_DUE_MS);
    runner.on("changed", this.#onChanged).on("output", this.#onOutput);
    policy.on("change", this.sendInfo);
  }

  receive(frame: BrainFrame["frame"]): void {
    const { journal } = this.#machine;
    if (frame.case === "offer") this.#answer(receiveOffer(journal, frame.value));
    if (frame.case === "cancel") this.#cancel(frame.value);
    if (frame.case === "acknowledgement") journal.acknowledge(frame.value.jobId);
    if (frame.case === "fetchOutput") this.#fetches.receive(frame.value);
  }

  readonly sendInfo = () => {
    this.#outbox.put("control", "info", () => ({ case: "info", value: infoOf(this.#machine) }));
  };

  close(): void {
    this.#machine.runner.off("changed", this.#onChanged).off("output", this.#onOutput);
    this.#machine.policy.off("change", this.sendInfo);
    for (const timer of [this.#cancelsDue, ...this.#progress.values()]) clearTimeout(timer);
    this.#fetches.close();
  }

  #cancel(cancel: Cancel): void {
    try {
      this.#answer(receiveCancel(this.#machine.journal, cancel));
    } catch (error) {
      if (cancel.ticket && !cancel.onlyIfUnstarted) this.#machine.runner.stopUnrecorded(cancel.ticket.id);
      throw error;
    }
  }

  #answer(id: string): void {
    this.#machine.runner.advance();
    this.#onChanged(id);
  }

  readonly #onChanged = (id: string) => {
    this.#report(id);
    this.#fetches.wake(id);
  };

  readonly #onOutput = (id: string) => {
    this.#fetches.wake(id);
    if (this.#progress.has(id)) return;
    const timer = setTimeout(() => this.#report(id), PROGRESS_MS);
    this.#progress.set(id, timer);
  };

  #report(id: string): void {
    clearTimeout(this.#progress.get(id));
    this.#progress.delete(id);
    this.#outbox.put("report", id, () => {
      const record = this.#machine.journal.find(id);
      return record && { case: "report", value: reportOf(record, new SpoolReader(this.#machine.spool, id)) };
    });
  }
}
