/** Reads a job's output: first what is already there, and then the rest as it comes. */
import type { JobView, OutputLine } from "../../../../common/api/views.ts";
import { ApiError, messageOf, request } from "../../data/api.ts";

const REPLAYED_BYTES = 1024 * 1024;
const RETRY_MS = 1000;
/** A browser opens only six connections to a server, and each job that is followed holds one. */
const MAX_FOLLOWED = 3;
let followed = 0;

export const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));

interface Reader {
  /** `isLive` is false for what the job printed before this page was listening. */
  write(data: Uint8Array | string, isLive: boolean): Promise<void>;
  /** Says why nothing more is shown. Undefined takes that back. */
  warn(text: string | undefined): void;
  signal: AbortSignal;
}

/** Resumes by offset, so nothing is missed or repeated when the brain restarts. */
export async function readOutput(job: JobView, { write, warn, signal }: Reader): Promise<void> {
  let offset = Math.max(0, job.outputBytes - REPLAYED_BYTES);

  async function read(isLive: boolean): Promise<void> {
    const { body } = await request(`/jobs/${job.id}/output?follow=${isLive}&format=ndjson&offset=${offset}`, {
      signal,
    });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop() ?? "";
      for (const piece of lines.map((line): OutputLine => JSON.parse(line))) {
        const data = Uint8Array.from(atob(piece.data), (character) => character.charCodeAt(0));
        if (piece.offset > offset) await write(`\r\n[${piece.offset - offset} bytes dropped]\r\n`, false);
        offset = piece.offset + data.length;
        await write(data, isLive);
      }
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
      if (error instanceof ApiError && error.status) return warn(messageOf(error));
      await pause();
    }
  }
}
