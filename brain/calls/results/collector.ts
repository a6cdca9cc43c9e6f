/** Some jobs' output is read whole and turned into something else before a Worker sees it. */
import { setMaxListeners } from "node:events";
import { log } from "../../../common/log.ts";
import { messageOf } from "../../../common/problem.ts";
import { sleepUnless } from "../../../common/time.ts";
import { getJob, type Job } from "../../machines/jobs.ts";
import { readOutput } from "../../machines/output.ts";
import type { Fetcher } from "../../machines/output-fetcher.ts";
import type { Db, Store } from "../../store/store.ts";
import type { Row } from "../../store/tables.ts";
import { IS_RUN } from "../agents/run.ts";
import { endedJobs, stopAwaiting } from "../awaited-jobs.ts";
import { afterHandover } from "../handover.ts";
import { commandEndText, resultText } from "../job-text.ts";
import { commandValue } from "../programs/job-values.ts";
import { MAX_OUTPUT_BYTES } from "../programs/limits.ts";
import { pageText } from "../web/page.ts";
import { keepText, pageOf } from "../web/paging.ts";
import { type Answer, logAnswer } from "./answers.ts";
import { handFile, MAX_HANDED_BYTES } from "./files.ts";
import { readReply } from "./machine-mcp.ts";
import type { Reader } from "./reader.ts";

/** Each machine has its own limit, so that a slow one can't take all the slots. */
const AT_ONCE = { eachMachine: 4, all: 16 };
const RETRY_MS = 1000;

export const collectableJobs = (db: Db) =>
  endedJobs(db)
    .where("reader", "is not", null)
    .where(({ not }) => not(IS_RUN));

export interface Collector {
  /** Starts on a task's ended jobs, if its machine is linked to this replica. */
  collect(taskId: string): Promise<void>;
  stop(): Promise<void>;
}

export function createCollector(store: Store, fetchers: Map<string, Fetcher>): Collector {
  const running = new Map<string, { machineId: string; finished: Promise<void> }>();
  /**
   * The tasks that found no free slot. They get a hint when one is freed, before the next sweep could offer a failed
   * job again.
   */
  const waiting = new Set<string>();
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);

  const hasPlace = (machineId: string) =>
    running.size < AT_ONCE.all &&
    [...running.values()].filter((other) => other.machineId === machineId).length < AT_ONCE.eachMachine;

  function release(jobId: string): void {
    running.delete(jobId);
    const next = [...waiting].slice(0, AT_ONCE.all);
    for (const taskId of next) waiting.delete(taskId);
    store.hints.emit(next.map((taskId) => `task:${taskId}`));
  }

  return {
    async collect(taskId) {
      const jobs = await collectableJobs(store.db)
        .select("jobs.machineId")
        .where("taskId", "=", taskId)
        .orderBy("createdAt")
        .execute();
      for (const { machineId, ...awaited } of jobs) {
        if (running.has(awaited.jobId) || !fetchers.has(machineId) || stopping.signal.aborted) continue;
        if (!hasPlace(machineId)) return void waiting.add(taskId);
        const finished = collectJob(store, fetchers, awaited, stopping.signal)
          .catch((error) => {
            log.error("Can't collect jobs' output", { cause: messageOf(error) });
            // Wait first, because freeing the slot can start the same job again at once.
            return sleepUnless(stopping.signal, RETRY_MS);
          })
          .finally(() => release(awaited.jobId));
        running.set(awaited.jobId, { machineId, finished });
      }
    },
    async stop() {
      stopping.abort();
      await Promise.all([...running.values()].map(({ finished }) => finished));
    },
  };
}

async function collectJob(
  store: Store,
  fetchers: Map<string, Fetcher>,
  awaited: Row<"awaitedJobs">,
  signal: AbortSignal,
): Promise<void> {
  const reader: Reader = JSON.parse(awaited.reader ?? "");
  const job = await getJob(store.db, awaited.jobId);
  const isWanted =
    reader.as === "output"
      ? job.outputSize <= MAX_OUTPUT_BYTES
      : job.exitCode === 0 && reader.as !== "handover" && reader.as !== "stop";
  const fetcher = fetchers.get(job.machineId);
  const output = isWanted ? await wholeOutput(store, fetchers, job, signal) : undefined;
  // The link dropped. The output is fetched again once the machine reconnects.
  if (isWanted && !output && (signal.aborted || !fetcher || fetcher.dropped.aborted)) return;
  const answer = output ? await read(reader, job, output) : await withoutOutput(store, reader, job);
  await store.transactOn(job.machineId, async (tx) => {
    if (!(await stopAwaiting(tx, awaited, job))) return;
    if (reader.as === "handover") return afterHandover(tx, job);
    await logAnswer(tx, awaited, async () => {
      if (reader.as === "file" && output) return { text: await handFile(tx, job.scope, reader.path, output) };
      if (reader.as === "plugin" && output) {
        const { proposePlugin } = await import("../plugins/proposal.ts");
        return { text: await proposePlugin(tx, job.scope, reader.path, output) };
      }
      if (reader.as !== "page" || !reader.request || answer.isError) return answer;
      await keepText(tx, awaited.taskId, reader.request, answer.text);
      return { text: pageOf(answer.text, reader.request) };
    });
  });
}

async function wholeOutput(store: Store, fetchers: Map<string, Fetcher>, job: Job, signal: AbortSignal) {
  const parts: Uint8Array[] = [];
  let size = 0;
  for await (const { offset, data } of readOutput(store, fetchers, job.id, { offset: 0, follow: false, signal })) {
    if (offset !== size || size + data.length > MAX_HANDED_BYTES) return undefined;
    parts.push(data);
    size += data.length;
  }
  return size === job.outputSize ? Buffer.concat(parts) : undefined;
}

async function read(reader: Reader, job: Job, output: Buffer): Promise<Answer> {
  const { reason } = job;
  try {
    if (reader.as === "output") return { text: "", value: commandValue(job, output) };
    if (reader.as === "page")
      return { text: (await pageText(output, reader.request)) + (reason ? `\n[${reason}]` : "") };
    if (reader.as === "mcp") return readReply(reader.server, reader.request, output);
    return { text: "", image: reader.as === "image" ? output : undefined };
  } catch (error) {
    return { text: `The answer couldn't be read: ${messageOf(error).slice(0, 500)}`, isError: true };
  }
}

async function withoutOutput({ db }: Store, reader: Reader, job: Job): Promise<Answer> {
  if (reader.as === "output") return { text: "", value: commandValue(job) };
  if (reader.as === "stop") return { text: commandEndText(job) };
  if (job.exitCode === 0) return { text: "The machine couldn't give the job's whole output.", isError: true };
  const server = reader.as === "mcp" ? await getJob(db, reader.serverJob) : undefined;
  const texts = [
    job.kind === "command" ? commandEndText(job) : resultText(job),
    server?.endedAt && commandEndText(server),
  ];
  return { text: texts.filter(Boolean).join("\n"), isError: true };
}
