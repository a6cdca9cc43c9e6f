/** Giving a plugin's skills, commands and agents to Workers. Only the owner's tasks get them, as a plugin may be private. */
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

/** The skill or command that a message of the owner's calls, as "/review 123" does. */
async function commandIn(db: Db, message: string) {
  const [, name, typed = ""] = COMMAND.exec(message.trim()) ?? [];
  if (!name) return undefined;
  const plugins = await installedPlugins(db);
  const skills = ({ contents }: UsablePlugin) => contents.skills;
  const found = findPart(plugins, skills, `${name}:command`) ?? findPart(plugins, skills, name);
  return found && { ...found, name, typed };
}

/** What the Router is told beside a message of the owner's. */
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
 * Gives a task the instructions of the commands that its messages called. `told` is what the task has just been told.
 * A command may deploy or publish, so other work that rests on the same messages must not get it too. It goes to each
 * task whose text starts with it. Failing that, it goes to the first task that can only be meant for it, or that names it.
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

/** For a message that the owner sends to one task, past the Router. */
export async function passTypedCommand(tx: Tx, task: Task, message: string): Promise<void> {
  const command = task.trust === "owner" && (await commandIn(tx.db, message));
  if (!command) return;
  const heading = `[The owner typed /${command.name}. These are its instructions.]`;
  await instruct(tx, task.id, "brief", `${heading}\n${skillText(command, command.typed)}`);
}

export function skillText({ plugin, part }: Found<Skill>, typed: string): string {
  const words = [...typed.matchAll(ARGUMENT)].map(([word, , quoted]) => quoted ?? word);
  // Older commands count from $1 and newer ones from $0. Elsewhere, as in a price or a script, "$1" is no argument.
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

/** The text was written for another agent, so a few words say how it applies here. `within` is its folder in the plugin. */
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
