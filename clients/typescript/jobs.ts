/** Follows one job, across lost connections. */
import type { OutputLine, VerdictView } from "../../common/api/views.ts";
import { type Client, withQuery } from "./client.ts";
import { FarhandError } from "./errors.ts";
import { patiently, startPatience } from "./patience.ts";
import { parseAnswer } from "./refusal.ts";
import type { VerdictOptions, WaitOptions } from "./types.ts";
import type { JobView, TaskView } from "./views.ts";

/** The exit code for a job that ended without one of its own. ssh uses the same. */
export const EXIT_NO_CODE = 255;
const QUIET_WAIT_SECONDS = 20;

interface OutputPiece {
  data: Uint8Array;
  /** How many bytes of output were lost just before this piece. */
  dropped: number;
  /** The offset from which to resume after it. */
  end: number;
}

/** Resumes by offset, so nothing is missed or repeated when the brain restarts. With `follow`, it ends when the job does. */
export async function* readOutput(
  client: Client,
  id: string,
  { from = 0, follow = true, ...options }: WaitOptions & { from?: number; follow?: boolean },
): AsyncGenerator<OutputPiece, void> {
  const patience = startPatience(options);
  let offset = from;
  for (;;) {
    try {
      const path = withQuery(`/v1/jobs/${encodeURIComponent(id)}/output`, { follow, format: "ndjson", offset });
      // A command may be silent for any length of time.
      const { body } = await client.stream(path, { signal: options.signal, silenceMs: follow ? 0 : undefined });
      patience.reached();
      for await (const line of linesOf(body)) {
        const piece = parseAnswer<OutputLine>(client.url, line);
        const data = decodeBase64(piece.data);
        const dropped = Math.max(0, piece.offset - offset);
        offset = piece.offset + data.length;
        yield { data, dropped, end: offset };
      }
      return;
    } catch (error) {
      await patience.after(error);
    }
  }
}

async function* linesOf(body: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of body) {
    const [first = "", ...others] = decoder.decode(chunk, { stream: true }).split("\n");
    const lines = [rest + first, ...others];
    rest = lines.pop() ?? "";
    yield* lines;
  }
}

function decodeBase64(text: string): Uint8Array {
  // A browser has no Buffer, and Node 20's atob is many times slower than one.
  if (typeof Buffer !== "undefined") return Buffer.from(text, "base64");
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

export async function untilEnded(client: Client, id: string, options: WaitOptions): Promise<JobView> {
  const path = `/v1/jobs/${encodeURIComponent(id)}?wait=${QUIET_WAIT_SECONDS}`;
  for (;;) {
    const job = await patiently(() => client.get<JobView>(path, { signal: options.signal }), options);
    if (job.endedAt) return job;
  }
}

/** Gives a verdict on a task's changes, and waits for the jobs that carry it out. Throws if they fail, as at a conflict. */
export async function carryOutVerdict(
  client: Client,
  id: string,
  verdict: string,
  { reviewed, markers, into, paths, onJob, ...options }: VerdictOptions & { onJob?(job: JobView): Promise<void> },
): Promise<TaskView> {
  const { signal } = options;
  const get = <Answer>(path: string) => patiently(() => client.get<Answer>(path, { signal }), options);
  const path = `/v1/tasks/${encodeURIComponent(id)}`;
  const query = { wait: 2, reviewed, markers, into, paths: paths?.join("\n") || undefined };
  let { job, ...task } = await client.post<VerdictView>(withQuery(`${path}/${verdict}`, query), {}, { signal });
  // If a crash interrupts the verdict's job, the brain starts another, so follow that one too.
  while (job && (!job.endedAt || task.changes?.job)) {
    if (task.changes?.job) job = await get<JobView>(`/v1/jobs/${task.changes.job}`);
    await onJob?.(job);
    job = await untilEnded(client, job.id, options);
    task = await get<TaskView>(path);
  }
  if (job && job.exitCode !== 0 && verdict !== "resolve")
    throw new FarhandError(task.changes?.outcome ?? `${id} has no changes.`, undefined, { code: "conflict" });
  return task;
}
