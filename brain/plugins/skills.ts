/**
 * Gives a plugin's skills, commands and agents to Workers. Only the owner's tasks get them, as a plugin may be private.
 */
import { posix } from "node:path";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Preset } from "../tasks/presets.ts";
import { instruct, type Origin, type Task } from "../tasks/tasks.ts";
import type { Skill } from "./contents.ts";
import { folderOf } from "./machine-servers.ts";
import { installedPlugins, type UsablePlugin } from "./plugins.ts";

const COMMAND = /^\/([^\s/]+)(?:\s+(.*))?$/s;
/** Quotes keep the spaces in an argument. */
const ARGUMENT = /(["'])(.*?)\1(?=\s|$)|\S+/g;

interface Found<Part> {
  plugin: UsablePlugin;
  part: Part;
}

/** Takes `name` or `plugin:name`. A name that several plugins have needs the second form. */
function findPart<Part extends { name: string }>(
  plugins: UsablePlugin[],
  partsOf: (plugin: UsablePlugin) => Part[],
  wanted: string,
): Found<Part> | undefined {
  const all = plugins.flatMap((plugin) => partsOf(plugin).map((part) => ({ plugin, part })));
  const fullName = ({ plugin, part }: Found<Part>) => `${plugin.name}:${part.name}`;
  const exact = all.find((one) => fullName(one) === wanted);
  const found = exact ? [exact] : all.filter(({ part }) => part.name === wanted);
  if (found.length > 1) throw new Rejection("invalid", `Say which: ${found.map(fullName).join(" or ")}.`);
  return found[0];
}

export const skillsForWorkers = ({ contents }: UsablePlugin) => contents.skills.filter((skill) => !skill.isOwnersOnly);

export const findSkill = (plugins: UsablePlugin[], name: string) => findPart(plugins, skillsForWorkers, name);

export async function findPreset(db: Db, name: string): Promise<Preset | undefined> {
  const found = findPart(await installedPlugins(db), ({ contents }) => contents.agents, name);
  if (!found) return undefined;
  const { prompt, tools, profile } = found.part;
  return { tools, profile, prompt: forWorker(found.plugin, prompt, "", tools?.includes("use")) };
}

/** The skill or command that the owner's message invokes, such as "/review 123". */
async function commandIn(db: Db, message: string) {
  const [, name, typed = ""] = COMMAND.exec(message.trim()) ?? [];
  if (!name) return undefined;
  const plugins = await installedPlugins(db);
  const skills = ({ contents }: UsablePlugin) => contents.skills;
  const found = findPart(plugins, skills, `${name}:command`) ?? findPart(plugins, skills, name);
  return found && { ...found, name, typed };
}

/** Notes for the Router about the plugin command that the owner's message invokes, if any. */
export async function commandNotes(db: Db, message: string): Promise<string[]> {
  try {
    const command = await commandIn(db, message);
    if (!command) return [];
    const about = command.part.description.slice(0, 200);
    return [
      `[/${command.name} is a plugin's command: ${about}\nDelegate it, or steer a task, with a text that starts with /${command.name}. That Worker is given the instructions.]`,
    ];
  } catch (error) {
    if (error instanceof Rejection) return [`[Several plugins have that command. Ask the owner. ${error.message}]`];
    throw error;
  }
}

/**
 * Gives a task the instructions of the commands that the owner's messages invoked. `told` is the text that the task has
 * just been sent.
 *
 * A command may deploy or publish, so other tasks that stem from the same messages must not get it too. Every task
 * whose text starts with the command gets it. If no task has it yet, this task also gets it when its text mentions the
 * command, or when it stems from that message alone.
 */
export async function passCommands(tx: Tx, task: Task, { trust, triggerIds }: Origin, told: string): Promise<void> {
  if (trust !== "owner" || task.trust !== "owner" || triggerIds.length === 0) return;
  const messages = tx.db.selectFrom("triggers").select(["id", "text"]).where("id", "in", triggerIds);
  for (const { id, text } of await messages.orderBy("id").execute()) {
    const command = await commandIn(tx.db, text).catch((error) => {
      if (!(error instanceof Rejection)) throw error;
    });
    if (!command) continue;
    const heading = `[The owner typed /${command.name} (${id}). These are its instructions.]`;
    const holders = await tasksTold(tx.db, id, heading);
    const place = told
      .trim()
      .split(/[\s`"]+/)
      .findIndex((word) => word.replace(/[.,:;]$/, "") === `/${command.name}`);
    const isFirst = holders.length === 0 && (triggerIds.length === 1 || place > 0);
    if (isFirst || (place === 0 && !holders.includes(task.id)))
      await instruct(tx, task.id, "brief", `${heading}\n${skillText(command, command.typed)}`);
  }
}

async function tasksTold(db: Db, triggerId: string, heading: string): Promise<string[]> {
  const instructions = await db
    .selectFrom("instructions")
    .innerJoin("taskTriggers", "taskTriggers.taskId", "instructions.taskId")
    .select(["instructions.taskId", "text"])
    .where("triggerId", "=", triggerId)
    .execute();
  return instructions.filter(({ text }) => text.startsWith(heading)).map(({ taskId }) => taskId);
}

/** Like `passCommands`, for a message that the owner sends directly to a task, bypassing the Router. */
export async function passTypedCommand(tx: Tx, task: Task, message: string): Promise<void> {
  const command = task.trust === "owner" && (await commandIn(tx.db, message));
  if (!command) return;
  const heading = `[The owner typed /${command.name}. These are its instructions.]`;
  await instruct(tx, task.id, "brief", `${heading}\n${skillText(command, command.typed)}`);
}

export function skillText({ plugin, part }: Found<Skill>, typed: string): string {
  const words = [...typed.matchAll(ARGUMENT)].map(([word, , quoted]) => quoted ?? word);
  // Older commands count from $1, and newer ones from $0. A "$1" in a price or a script isn't an argument.
  const first = /\$0(?![.,]?\d)/.test(part.text) ? 0 : 1;
  const text = forWorker(plugin, part.text, posix.dirname(part.path)).replace(
    /\$ARGUMENTS(?:\[(\d+)\])?|\$(\d)(?![\d.,]\d|\d)/g,
    (whole, index?: string, position?: string) => {
      if (position) return words[Number(position) - first] ?? whole;
      return index ? (words[Number(index)] ?? "") : typed;
    },
  );
  return typed && !part.text.includes("$ARGUMENTS") ? `${text}\n\nArguments: ${typed}` : text;
}

/** Adds hints on how a text written for another agent applies here. `within` is the text's folder in the plugin. */
function forWorker(plugin: UsablePlugin, text: string, within: string, hasUse = true): string {
  const root = folderOf(plugin);
  const folder = posix.join(root, within);
  const hints = [
    `From the plugin ${plugin.name}. Where it names another agent's tools, use your own, and do a subagent's part yourself. What you are told about your folder and commits still applies.`,
    hasUse &&
      `use plugin {name: "${plugin.name}", file?} reads one of its files${within && `, such as those in ${within}/`}.`,
    hasUse && `With {unpack: true} it puts them on the machine, so that you can run those in ${folder}.`,
    /!`|```!/.test(text) && "Where it has !`command`, run that command first.",
  ];
  const filled = text.replace(/\$\{CLAUDE_(PLUGIN_ROOT|SKILL_DIR)\}|\$CLAUDE_PLUGIN_ROOT\b/g, (_, kind) =>
    kind === "SKILL_DIR" ? folder : root,
  );
  return `[${hints.filter(Boolean).join(" ")}]\n${filled}`;
}
