/** Turns HTML into Markdown on a thread of its own, because a page decides how much time and memory that takes. */
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { codeOf } from "../../../common/problem.ts";

const MAX_SECONDS = 30;
const MAX_HEAP_MIB = 512;

export interface Conversion {
  html: string;
  /** Relative links are made absolute against it. */
  url: string;
  whole: boolean;
}

/** Pages are converted one at a time, so that the memory limit holds for all of them together. */
let previous: Promise<unknown> = Promise.resolve();

export function toMarkdown(conversion: Conversion): Promise<string> {
  const result = previous.then(() => convert(conversion));
  previous = result.catch(() => {});
  return result;
}

async function convert(workerData: Conversion): Promise<string> {
  const thread = new Worker(new URL("./markdown-thread.js", import.meta.url), {
    workerData,
    resourceLimits: { maxOldGenerationSizeMb: MAX_HEAP_MIB },
    // The libraries print what they can't parse, which doesn't belong in the brain's log.
    stdout: true,
    stderr: true,
  });
  for (const stream of [thread.stdout, thread.stderr]) stream.resume();
  try {
    const [markdown] = await once(thread, "message", { signal: AbortSignal.timeout(MAX_SECONDS * 1000) });
    return markdown;
  } catch (error) {
    const isOverLimit = ["ABORT_ERR", "ERR_WORKER_OUT_OF_MEMORY"].includes(codeOf(error) ?? "");
    if (!isOverLimit && !(error instanceof RangeError)) throw error;
    throw new Error("the page is too large or too deeply nested to turn into Markdown. Download it with curl.");
  } finally {
    await thread.terminate();
  }
}
