/** The reports that a link has received and not yet recorded. Those that arrive together share a transaction. */
import type { Report } from "../../common/gen/farhand/v1/job_pb.ts";
import { Rejection } from "../store/rejection.ts";
import type { Store } from "../store/store.ts";
import { type Frame, type LinkRef, receiveReport } from "./dispatch.ts";

/** The link reads no further frame while this many wait. */
const MAX_WAITING = 32;

interface Listener {
  /** With the acknowledgements, after their commit. */
  recorded(answers: Frame[]): Promise<void>;
  /** The reports that wait are dropped. The daemon repeats them on its next link. */
  failed(error: unknown): void;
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
        // SQLite answers without yielding, so the rest of what has arrived is read here.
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
      const answers = await this.store.transactOn(this.link.machineId, async (tx) => {
        const frames: Frame[] = [];
        for (const report of reports) frames.push(...(await receiveReport(tx, this.link, report)));
        return frames;
      });
      await this.listener.recorded(answers);
    } catch (error) {
      if (!(error instanceof Rejection) || reports.length === 1) throw error;
      // A malformed report must not undo the good ones that came before it.
      for (const report of reports) await this.#record([report]);
    }
  }
}
