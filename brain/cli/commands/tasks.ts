import { withQuery } from "../../../clients/typescript/client.ts";
import type { UsageView } from "../../../common/api/usage-views.ts";
import type { JobView, TaskView } from "../../../common/api/views.ts";
import { printListing } from "../../../common/command-line.ts";
import { Problem } from "../../../common/problem.ts";
import { visibleText } from "../../../common/visible.ts";
import { findBrain } from "../client/connect.ts";
import { resolveId } from "../client/resolve-id.ts";
import { printJobs } from "./jobs.ts";
import { costInWords } from "./usage.ts";

export const taskPath = (id: string) => `/v1/tasks/${encodeURIComponent(id)}`;

export async function tasks({
  json,
  limit,
  review,
}: {
  json?: boolean;
  limit: string;
  review?: boolean;
}): Promise<void> {
  const client = findBrain();
  const newest = review ? [] : await client.list<TaskView>(withQuery("/v1/tasks", { limit }));
  // Tasks that await review stay listed, however old they are.
  const pending = await client.list<TaskView>("/v1/tasks?review=true");
  printListing([...newest, ...pending.filter(({ id }) => !newest.some((task) => task.id === id))], {
    json,
    empty: review ? "Nothing awaits your review." : "No tasks yet. Give it one with `farhand ask`.",
    columns: {
      ID: ({ id }) => id,
      STATE: ({ state, changes }) => (changes?.review === "pending" ? `${state}, to review` : state),
      MACHINE: ({ machine }) => machine,
      TITLE: ({ title }) => title,
    },
  });
}

export async function show(given: string | undefined, { json }: { json?: boolean }): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "task", given);
  const task = await client.get<TaskView>(taskPath(id));
  // An outsider's token is shown no machine, and may not read jobs or costs.
  if (!task.machine)
    return console.log(json ? JSON.stringify(task) : visibleText(`${task.title} (${task.id})\n${task.state}`));
  const jobs = (await client.list<JobView>(`/v1/jobs?task=${task.id}`)).reverse();
  const [usage] = await client.list<UsageView["items"][number]>(
    withQuery("/v1/usage", { by: "task", session: task.id, days: "10000" }),
  );
  if (json) return console.log(JSON.stringify({ ...task, usage, jobs }));
  const cost = usage ? `Model calls: ${usage.calls}. Cost: ${costInWords(usage)}.\n` : "";
  const folder = task.place?.path ?? task.folder;
  const clone = task.place?.branch ? ` (a clone of ${task.place.origin}, on ${task.place.branch})` : "";
  const changes = task.changes ? `\nChanges: ${task.changes.summary}; ${task.changes.review}` : "";
  const place = `${task.machine}${folder ? `, in ${folder}` : ""}${clone}${changes}`;
  const note = task.note ? `${task.endedAt ? "Result" : "Latest"}:\n${task.note}\n\n` : "";
  const plan = task.plan ? `Plan:\n${task.plan}\n\n` : "";
  process.stdout.write(
    visibleText(
      `${task.title} (${task.id})\n${task.state} on ${place}\n${cost}\nBrief:\n${task.brief}\n\n${plan}${note}`,
    ),
  );
  // A folder job is of interest only if it is under way, or went wrong.
  printJobs(
    jobs.filter(({ chore, exitCode }) => !chore || exitCode !== 0),
    false,
  );
}

/** A single argument is the text. Otherwise the first is the ID. */
export async function steer(args: string[]): Promise<void> {
  const [given, ...words] = args.length > 1 ? args : [undefined, ...args];
  if (given === undefined && /^task_\w*$/.test(args[0] ?? ""))
    throw new Problem("There is nothing to tell the task.", `Add the text: farhand task steer ${args[0]} "TEXT"`);
  const client = findBrain();
  const id = await resolveId(client, "task", given);
  const { state } = await client.post<TaskView>(`${taskPath(id)}/steer`, { text: words.join(" ") });
  console.log(`Sent. ${id} is ${state}.`);
}

export async function stop(given: string | undefined): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "open-task", given);
  const { state } = await client.post<TaskView>(`${taskPath(id)}/stop`);
  if (state === "cancelled") return console.log(`${id} is cancelled.`);
  const jobs = await client.list<JobView>(withQuery("/v1/jobs", { task: id }));
  const isServing = jobs.some(({ kind, endedAt }) => kind === "command" && !endedAt);
  console.log(`${id} had already ended: ${state}.${isServing ? " What it left running is being stopped." : ""}`);
}
