/** The tools by which a Worker uses plugins, and proposes one. */
import { z } from "zod";
import { startTaskJob } from "../../calls/awaited-jobs.ts";
import { unpackPlugin } from "../../calls/plugins/unpack.ts";
import { defineTool, type Turn } from "../../loop/tool.ts";
import { archiveOf, installedPlugins, type PluginIndex } from "../../plugins/plugins.ts";
import { findSkill, skillsForWorkers, skillText } from "../../plugins/skills.ts";
import { Rejection } from "../../store/rejection.ts";
import { getTask } from "../../tasks/tasks.ts";
import { shortList } from "./mcp.ts";
import { PENDING, quickJob } from "./quick-job.ts";

const MAX_LISTED = 60;
const MAX_LISTED_FILES = 500;
const MAX_READ_BYTES = 200_000;

/** Lists only the skills' names, so that a skill costs no more tokens until it is read. */
export const skillsFact = ({ skills }: PluginIndex) =>
  skills.length > 0
    ? `Skills: ${shortList(skills)}. use skill {name} reads one before you do what it covers; {search} finds one`
    : "";

async function pluginsFor({ tx, session }: Turn) {
  return (await getTask(tx.db, session)).trust === "owner" ? installedPlugins(tx.db) : [];
}

export const skill = defineTool({
  name: "skill",
  description: "Read a plugin's skill, or list the skills.",
  args: { name: z.string().max(200).optional(), search: z.string().max(200).optional(), args: z.string().optional() },
  async run(turn, { name, search = "", args = "" }) {
    const plugins = await pluginsFor(turn);
    const found = name && findSkill(plugins, name.replace(/^\//, ""));
    if (found) return { result: skillText(found, args), wake: true };
    const words = search.toLowerCase().split(/\s+/);
    const lines = plugins
      .flatMap((plugin) => skillsForWorkers(plugin).map((one) => `${plugin.name}:${one.name}: ${one.description}`))
      .filter((line) => words.some((word) => line.toLowerCase().includes(word)));
    const more = lines.length > MAX_LISTED ? [`[${lines.length - MAX_LISTED} more. Narrow them with search.]`] : [];
    const list = [...lines.slice(0, MAX_LISTED).map((line) => line.slice(0, 300)), ...more].join("\n");
    if (name) throw new Rejection("not_found", `You have no skill "${name}".\n${list}`.trim());
    return { result: list || "You have no such skills.", wake: true };
  },
});

export const pluginFiles = defineTool({
  name: "plugin",
  description: "List a plugin's files, read one, or unpack them on the machine.",
  args: { name: z.string().max(200), file: z.string().max(1000).optional(), unpack: z.boolean().optional() },
  async run(turn, { name, file, unpack }, call) {
    const { tx, session } = turn;
    const plugin = (await pluginsFor(turn)).find((one) => one.name === name);
    if (!plugin) throw new Rejection("not_found", `You have no plugin "${name}".`);
    if (unpack) {
      await unpackPlugin(tx, session, plugin, (operation, summary) =>
        startTaskJob(tx, session, call, operation, { summary }),
      );
      return PENDING;
    }
    const { unpackFiles } = await import("../../../common/plugin-archive.ts");
    const files = await unpackFiles(await archiveOf(tx.db, plugin));
    const wanted = file?.replace(/^(\.\.?\/)+/, "") ?? "";
    // A skill gives paths relative to its own folder, so the end of a path is enough.
    const matches = files.has(wanted) ? [wanted] : [...files.keys()].filter((path) => path.endsWith(`/${wanted}`));
    const bytes = matches.length === 1 ? files.get(matches[0] ?? "")?.bytes : undefined;
    if (bytes && (bytes.length > MAX_READ_BYTES || bytes.includes(0)))
      throw new Rejection("invalid", "That file is binary or large. Unpack the plugin, and use a command.");
    if (bytes) return { result: bytes.toString() || "(empty)", wake: true };
    const list = (matches.length > 0 ? matches : [...files.keys()]).slice(0, MAX_LISTED_FILES).join("\n");
    if (file) throw new Rejection("not_found", `Name one of these files:\n${list}`);
    return { result: list, wake: true };
  },
});

export const propose = defineTool({
  name: "propose",
  description: "Check the plugin in a folder, and show it to the owner for review.",
  args: { path: z.string().min(1).max(1000) },
  async run(turn, { path }, call) {
    const { packLine } = await import("../../calls/plugins/proposal.ts");
    const summary = `Propose the plugin in ${path}`;
    const operation = { case: "command", value: { line: packLine(path) } } as const;
    return quickJob(turn, call, operation, { summary, reader: { as: "plugin", path } });
  },
});
