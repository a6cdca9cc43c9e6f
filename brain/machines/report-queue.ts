/** The reports that a link has received and not yet recorded. Those that arrive together share a transaction. */
import type { Report } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Hint } from "../store/hints.ts";
import { Rejection } from "../store/rejection.ts";
import type { Store, Tx } from "../store/store.ts";
import { type Frame, type LinkRef, receiveReport } from "./dispatch.ts";

/** The link reads no further frame while this many wait. */
const MAX_WAITING = 32;

export interface Listener {
  /**
   * Called in the transaction, for each task whose job has ended or printed the text that it was watched for. Returns
   * whether the task's Worker has been told everything.
   */
  tellWorker(tx: Tx, machineId: string, taskId: string): Promise<boolean>;
  /** Called with the acknowledgements, after the commit. */
  recorded(answers: Frame[]): Promise<void>;
  /** Called when recording fails. The waiting reports are dropped, and the daemon repeats them on its next link. */
  failed(error: unknown): void;
}

/**
 * A Worker is told of simple results in the same commit. Only tasks with more to do get the hint that checks their
 * duties.
 */
async function recordReports(tx: Tx, link: LinkRef, reports: Report[], listener: Listener): Promise<Frame[]> {
  const taskIds = new Set<string>();
  const hint = (given: Hint) => (given.startsWith("task:") ? taskIds.add(given.slice("task:".length)) : tx.hint(given));
  const frames: Frame[] = [];
  for (const report of reports) frames.push(...(await receiveReport({ ...tx, hint }, link, report)));
  for (const id of taskIds) if (!(await listener.tellWorker(tx, link.machineId, id))) tx.hint(`task:${id}`);
  return frames;
}

export class ReportQueue {
  #waiting: Report[] = [];
  /** Undefined while no report waits or is being recorded. It never rejects. */
  recording: Promise<void> | undefined;

  constructor(
    private readonly store: Store,
    private readonly link: LinkRef,
    private readonly listener: Listener,
  ) {}

  async add(report: Report): Promise<void> {
    this.#waiting.push(report);
    this.recording ??= this.#drain();
    if (this.#waiting.length >= MAX_WAITING) await this.recording;
  }

  async #drain(): Promise<void> {
    try {
      do {
        // SQLite answers without yielding. Yield here, so that the other reports that have arrived are read first.
        await new Promise(setImmediate);
        await this.#record(this.#waiting.splice(0));
      } while (this.#waiting.length > 0);
    } catch (error) {
      this.#waiting = [];
      this.listener.failed(error);
    }
    this.recording = undefined;
  }

  async #record(reports: Report[]): Promise<void> {
    try {
      const answers = await this.store.transactOn(this.link.machineId, (tx) =>
        recordReports(tx, this.link, reports, this.listener),
      );
      await this.listener.recorded(answers);
    } catch (error) {
      if (!(error instanceof Rejection) || reports.length === 1) throw error;
      // A malformed report must not undo the good ones that came before it.
      for (const report of reports) await this.#record([report]);
    }
  }
}
