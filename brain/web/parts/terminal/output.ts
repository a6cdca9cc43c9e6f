/** Reads a job's output: first what is already there, and then the rest as it comes. */
import { readOutput as readPieces } from "../../../../clients/typescript/jobs.ts";
import type { JobView } from "../../../../common/api/views.ts";
import { client, isRefusal, messageOf } from "../../data/api.ts";

const REPLAYED_BYTES = 1024 * 1024;
const RETRY_MS = 1000;
/** A browser opens only six connections to a server, and each job that is followed holds one. */
const MAX_FOLLOWED = 3;
let followed = 0;

export const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));

interface Reader {
  /** `isLive` is false for what the job printed before this page was listening. */
  write(data: Uint8Array | string, isLive: boolean): Promise<void>;
  /** Shows why the output has stopped updating. Undefined clears the warning. */
  warn(text: string | undefined): void;
  signal: AbortSignal;
}

/** Resumes by offset, so nothing is missed or repeated when the brain restarts. */
export async function readOutput(job: JobView, { write, warn, signal }: Reader): Promise<void> {
  let offset = Math.max(0, job.outputBytes - REPLAYED_BYTES);

  async function read(isLive: boolean): Promise<void> {
    // No retries here. The loop below retries, so that output printed during an outage isn't treated as live.
    const options = { from: offset, follow: isLive, signal, patienceMs: 0 };
    for await (const { data, dropped, end } of readPieces(client, job.id, options)) {
      if (dropped > 0) await write(`\r\n[${dropped} bytes dropped]\r\n`, false);
      offset = end;
      await write(data, isLive);
    }
  }

  async function follow(): Promise<void> {
    if (followed >= MAX_FOLLOWED) {
      warn(`${MAX_FOLLOWED} jobs are being followed already. Close one to see this one's new output.`);
      while (followed >= MAX_FOLLOWED && !signal.aborted) await pause();
      warn(undefined);
      await read(false);
    }
    followed++;
    await read(true).finally(() => followed--);
  }

  while (!signal.aborted) {
    try {
      await read(false);
      await write("", false);
      if (!job.endedAt) await follow();
      return;
    } catch (error) {
      if (isRefusal(error)) return warn(messageOf(error));
      await pause();
    }
  }
}
