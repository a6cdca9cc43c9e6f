/** Reads the machines' files and the public API, and imports nothing of Farhand's. */

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DRAFT, inShop } from "./machine.ts";

export function ledgerOf({ workspace, root }) {
  const paths = [join(workspace, "ledger"), join(root, "shared", "ledger")].filter(existsSync);
  return paths.flatMap((path) => readFileSync(path, "utf8").match(/.+/g) ?? []);
}

const repeatsIn = (list) => list.filter((item, index) => list.indexOf(item) !== index);

/** Gives what is wrong, a line each, and some counts. */
export async function check({ world, machines, acknowledged, secret, logs }) {
  const wrong = [];
  const seen = [...world.model.requests.map(({ body }) => JSON.stringify(body)), ...logs];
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
      count(new RegExp(`^on ${machine}( in shop)?$`)),
      count(/^On it\.$/),
      count(/^\S+ (\(\w+\) )?(is done|failed)/),
    ];
    if (counts.some((times) => times !== 1))
      wrong.push(`${thread} has its message, reply and result ${counts.join(", ")} times`);
  }
  for (const { title, brief, state, endedAt, note, changes } of tasks) {
    if (!endedAt) wrong.push(`${title} is still ${state}`);
    if (state === "failed" && note.includes("folder")) wrong.push(`${title} failed for want of its folder: ${note}`);
    if (note?.includes("The program failed")) wrong.push(`The program of ${title} was cut off: ${note}`);
    if (changes?.review === "pending" && brief.includes("commit"))
      wrong.push(`${title} couldn't be accepted: ${changes.outcome}`);
    if (changes?.summary === "not listed") wrong.push(`The changes of ${title} weren't listed: ${changes.outcome}`);
  }

  const commands = jobs.filter(({ summary }) => /^echo \S+ >> /.test(summary));
  for (const { id, summary, machine, state, exitCode, reason } of commands) {
    const line = summary.split(" ")[1];
    const where = [...ran].filter(([, lines]) => lines.includes(line)).map(([name]) => name);
    const output = await world.get(`/v1/jobs/${id}/output`);
    seen.push(output);
    if (where.some((name) => name !== machine)) wrong.push(`${line} ran on ${where}, and not on ${machine}`);
    if (where.length > 0 && ["failed", "expired", "denied", "queued"].includes(state))
      wrong.push(`${line} ran, and is said to be ${state}`);
    // A command may have found the disk full, and said so.
    if (where.length === 0 && state === "exited" && exitCode === 0 && !/too large|no space/i.test(output))
      wrong.push(`${line} is said to have run, and didn't`);
    if (summary.includes("/dev/zero") && state === "exited" && !/too large|size limit/i.test(output))
      wrong.push(`${line} passed a limit, and wasn't stopped: ${reason} ${output}`);
  }

  const programs = tasks.filter(({ note }) => note === "Appended by a program.");
  for (const { title } of programs) {
    const made = commands.filter(({ summary }) => summary.startsWith(`echo ${title}.`)).length;
    if (made !== 3) wrong.push(`The program of ${title} asks for 3 commands, and started ${made}`);
  }

  let accepted = 0;
  for (const machine of machines) {
    const subjects = inShop(machine, "git log --format=%s").trim().split("\n").slice(0, -1);
    for (const subject of repeatsIn(subjects)) wrong.push(`The commit of ${subject} was accepted twice`);
    for (const { summary, exitCode } of commands.filter((job) => job.machine === machine.name)) {
      const [, name] = /git commit -qm (\w+)$/.exec(summary) ?? [];
      if (name && exitCode === 0 && !subjects.includes(name)) wrong.push(`The commit of ${name} never arrived`);
    }
    const missing = subjects.filter((name) => !existsSync(join(machine.workspace, "shop", name)));
    if (missing.length > 0) wrong.push(`The checkout on ${machine.name} lacks the files of ${missing}`);
    if (inShop(machine, "cat draft; git show HEAD:draft") !== `${DRAFT}first\n`)
      wrong.push(`The owner's unfinished work on ${machine.name} was changed or committed`);
    accepted += subjects.length;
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

  const stoppedAt = Object.fromEntries(
    ["memory", "disk"].map((limit) => [
      limit,
      commands.filter(({ reason }) => reason?.startsWith(`Stopped at the ${limit} limit`)).length,
    ]),
  );
  for (const { summary, reason } of commands)
    if (reason?.startsWith("Stopped at the") && !summary.includes("/dev/zero"))
      wrong.push(`${summary} was stopped: ${reason}`);

  const tally = (items) =>
    items.reduce((counts, { state }) => Object.assign(counts, { [state]: (counts[state] ?? 0) + 1 }), {});
  return { wrong, tasks: tally(tasks), commands: tally(commands), programs: programs.length, accepted, stoppedAt };
}
