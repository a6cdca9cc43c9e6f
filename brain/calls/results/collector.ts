/** Some jobs' output is read whole and turned into something else before a Worker sees it. */
import { messageOf } from "../../../common/problem.ts";
import { getJob, type Job } from "../../machines/jobs.ts";
import { readOutput } from "../../machines/output.ts";
import type { Fetcher } from "../../machines/output-fetcher.ts";
import { type Pump, startSideBySide } from "../../store/pump.ts";
import type { Store } from "../../store/store.ts";
import { endedJobs, stopAwaiting } from "../awaited-jobs.ts";
import { afterHandover } from "../handover.ts";
import { commandEndText, resultText } from "../job-text.ts";
import { type Answer, logAnswer } from "./answers.ts";
import { handFile, MAX_HANDED_BYTES } from "./files.ts";
import { readReply } from "./machine-mcp.ts";
import type { Reader } from "./reader.ts";
import { pageText } from "./web-page.ts";

const AT_ONCE = 4;

export function startCollector(store: Store, fetchers: Map<string, Fetcher>): Pump {
  return startSideBySide(store, {
    name: "collect jobs' output",
    hint: "awaited-jobs",
    atOnce: AT_ONCE,
    // Each replica reads from the machines that are linked to it.
    async due() {
      const ended = endedJobs(store.db).select(["jobId as id", "jobs.machineId"]).where("reader", "is not", null);
      return (await ended.execute()).filter(({ machineId }) => fetchers.has(machineId));
    },
    async work(awaited, signal) {
      const reader: Reader = JSON.parse(awaited.reader ?? "");
      const job = await getJob(store.db, awaited.jobId);
      const isWanted = job.exitCode === 0 && reader.as !== "handover";
      const fetcher = fetchers.get(job.machineId);
      const output = isWanted ? await wholeOutput(store, fetchers, job, signal) : undefined;
      // The link dropped. It is fetched again on the next.
      if (isWanted && !output && (signal.aborted || !fetcher || fetcher.dropped.aborted)) return;
      const answer = output ? await read(reader, job, output) : await failureOf(store, reader, job);
      await store.transact(async (tx) => {
        if (!(await stopAwaiting(tx, awaited, job))) return;
        if (reader.as === "handover") return afterHandover(tx, job);
        await logAnswer(tx, awaited, async () =>
          reader.as === "file" && output ? { text: await handFile(tx, job.scope, reader.path, output) } : answer,
        );
      });
    },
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

async function read(reader: Reader, { reason }: Job, output: Buffer): Promise<Answer> {
  try {
    if (reader.as === "page") return { text: (await pageText(output)) + (reason ? `\n[${reason}]` : "") };
    if (reader.as === "mcp") return readReply(reader.server, reader.request, output);
    return { text: "", image: reader.as === "image" ? output : undefined };
  } catch (error) {
    return { text: `The answer couldn't be read: ${messageOf(error).slice(0, 500)}`, isError: true };
  }
}

async function failureOf({ db }: Store, reader: Reader, job: Job): Promise<Answer> {
  if (job.exitCode === 0) return { text: "The machine couldn't give the job's whole output.", isError: true };
  const server = reader.as === "mcp" ? await getJob(db, reader.serverJob) : undefined;
  const texts = [
    job.kind === "command" ? commandEndText(job) : resultText(job),
    server?.endedAt && commandEndText(server),
  ];
  return { text: texts.filter(Boolean).join("\n"), isError: true };
}
