/** Reads the machines' files and the public API, and imports nothing of Farhand's. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

export function ledgerOf({ workspace }) {
  const path = join(workspace, "ledger");
  return existsSync(path) ? (readFileSync(path, "utf8").match(/.+/g) ?? []) : [];
}

const repeatsIn = (list) => list.filter((item, index) => list.indexOf(item) !== index);

/** Gives what is wrong, a line each, and some counts. */
export async function check({ world, machines, acknowledged, secret, logs }) {
  const wrong = [];
  const seen = [JSON.stringify(world.model.requests.map(({ body }) => body)), ...logs];
  async function all(path) {
    const items = [];
    for (let after = ""; after !== undefined; ) {
      const page = await world.get(`${path}${after && `?after=${after}`}`);
      items.push(...page.items);
      after = page.next;
    }
    seen.push(JSON.stringify(items));
    return items;
  }

  const ran = new Map(machines.map((machine) => [machine.name, ledgerOf(machine)]));
  for (const line of repeatsIn([...ran.values()].flat())) wrong.push(`${line} ran twice`);

  const [tasks, jobs] = [await all("/v1/tasks"), await all("/v1/jobs")];
  for (const { thread, machine } of acknowledged) {
    const own = tasks.filter(({ title }) => title === thread);
    if (own.length !== 1) wrong.push(`${thread} was acknowledged, and has ${own.length} tasks`);
    const messages = await all(`/v1/threads/${thread}/messages`);
    const count = (pattern) => messages.filter(({ text }) => pattern.test(text)).length;
    const counts = [
      count(new RegExp(`^on ${machine}$`)),
      count(/^On it\.$/),
      count(/^\S+ (\(\w+\) )?(is done|failed)/),
    ];
    if (counts.some((times) => times !== 1))
      wrong.push(`${thread} has its message, reply and result ${counts.join(", ")} times`);
  }
  for (const { title, state, endedAt, note, changes } of tasks) {
    if (!endedAt) wrong.push(`${title} is still ${state}`);
    if (state === "failed" && note.includes("folder")) wrong.push(`${title} failed for want of its folder: ${note}`);
    if (changes?.summary === "not listed") wrong.push(`The changes of ${title} weren't listed: ${changes.outcome}`);
  }

  const commands = jobs.filter(({ summary }) => summary.includes(">> ledger"));
  for (const { id, summary, machine, state } of commands) {
    const line = summary.split(" ")[1];
    const where = [...ran].filter(([, lines]) => lines.includes(line)).map(([name]) => name);
    const output = await world.get(`/v1/jobs/${id}/output`);
    seen.push(output);
    if (where.some((name) => name !== machine)) wrong.push(`${line} ran on ${where}, and not on ${machine}`);
    if (where.length > 0 && ["failed", "expired", "denied", "queued"].includes(state))
      wrong.push(`${line} ran, and is said to be ${state}`);
    // A command may have found the disk full, and said so.
    if (where.length === 0 && state === "exited" && !/too large/i.test(output)) {
      const { exitCode } = await world.get(`/v1/jobs/${id}`);
      if (exitCode === 0) wrong.push(`${line} is said to have run, and didn't`);
    }
  }

  for (const { id } of await all("/v1/sessions")) {
    await all(`/v1/sessions/${id}/events`);
    for (let after = 0; after !== undefined; ) {
      const { mismatches, next } = await world.get(`/v1/sessions/${id}/replay?after=${after}`);
      for (const { seq, problem } of mismatches) wrong.push(`Event ${seq} of ${id} doesn't replay: ${problem}`);
      after = next;
    }
  }
  if (seen.some((text) => text.includes(secret))) wrong.push("The secret left its machine");

  const tally = (items) =>
    items.reduce((counts, { state }) => Object.assign(counts, { [state]: (counts[state] ?? 0) + 1 }), {});
  return { wrong, tasks: tally(tasks), commands: tally(commands) };
}
