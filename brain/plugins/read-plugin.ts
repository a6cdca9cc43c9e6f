/**
 * Reads a folder laid out as a Claude Code plugin. Broken or unsupported parts are left out, and listed in `unused`.
 */
import { posix } from "node:path";
import { z } from "zod";
import { frontMatterField, withoutFrontMatter } from "../../common/front-matter.ts";
import { type PluginFiles, sortedFiles } from "../../common/plugin-archive.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import type { Contents, Skill } from "./contents.ts";
import { readAgent } from "./read-agent.ts";
import { readServer, serversIn, type Variables } from "./read-servers.ts";

const MANIFEST = ".claude-plugin/plugin.json";
const NAME = /^[\p{L}\p{N}][\p{L}\p{N}_.:-]{0,63}$/u;
const PLUGIN_NAME = /^[A-Za-z0-9][\w.-]{0,63}$/;
const MAX_TEXT_BYTES = 200_000;
const MAX_DESCRIPTION_LENGTH = 1024;
const MAX_PARTS = 500;

const paths = z.union([z.string().transform((path) => [path]), z.array(z.string())]).optional();
const Manifest = z.looseObject({
  name: z.string().optional(),
  description: z.string().catch(""),
  skills: paths,
  commands: paths.catch(undefined),
  agents: paths,
});

/** The parts that Farhand doesn't support. Each has its manifest key, its default path, and the reason to show. */
const UNUSABLE = [
  ["hooks", "hooks/hooks.json", "Hooks: Farhand runs nothing of a plugin's by itself."],
  ["lspServers", ".lsp.json", "Language servers: Workers have no tool for them."],
  ["outputStyles", "output-styles/", "Output styles."],
  ["monitors", "monitors/", "Monitors: Farhand runs nothing of a plugin's by itself."],
  ["workflows", "workflows/", "Workflows."],
  ["channels", "", "Channels: use Farhand's own sources."],
  ["userConfig", "", "Its options (userConfig)."],
  ["settings", "settings.json", "Its settings: a plugin changes no setting or permission."],
  ["", "bin/", "bin/ is not put on the PATH. A Worker can run its programs by their paths."],
] as const;

/** `fallbackName` is for a plugin with no manifest. Throws a Problem if nothing can be used. */
export function readPlugin(files: PluginFiles, fallbackName: string, variables: Variables = {}): Contents {
  const manifest = readManifest(files);
  const name = manifest.name ?? fallbackName.replace(/[^\w.-]+/g, "-");
  if (!PLUGIN_NAME.test(name))
    throw new Problem(
      `A plugin can't be named "${name}".`,
      `Give it a name of letters, digits and dashes in ${MANIFEST}.`,
    );
  const description = manifest.description.slice(0, MAX_DESCRIPTION_LENGTH);
  const found: Contents = {
    name,
    description,
    skills: [],
    agents: [],
    remoteServers: [],
    machineServers: [],
    unused: [],
  };
  const attempt = (what: string, read: () => void) => {
    try {
      read();
    } catch (error) {
      found.unused.push(`${what}: ${messageOf(error).replace(/\.?$/, ".")}`);
    }
  };
  const add = <Part extends { name: string }>(list: Part[], part: Part) => {
    if (!NAME.test(part.name)) throw new Error(`"${part.name}" can't be a name`);
    if (list.some(({ name }) => name === part.name)) throw new Error(`the name ${part.name} is used twice`);
    if (list.length >= MAX_PARTS) throw new Error(`a plugin may have ${MAX_PARTS} parts of one kind`);
    list.push(part);
  };

  const all = sortedFiles(files).map(([path]) => path);
  /** The files that match in the usual folder, and in the places that the manifest adds. */
  function find(kind: "skills" | "commands" | "agents", pattern: RegExp): string[] {
    const places = (manifest[kind] ?? []).map((place) => posix.normalize(place).replace(/\/$/, ""));
    const isIn = (place: string, path: string) => place === "." || path === place || path.startsWith(`${place}/`);
    for (const place of places)
      if (!all.some((path) => isIn(place, path)))
        found.unused.push(`${place}: the manifest names it, and it is missing.`);
    return all.filter((path) => pattern.test(path) && [kind, ...places].some((place) => isIn(place, path)));
  }
  const markdown = /(?<!(^|\/)README)\.md$/i;
  const skillFiles = new Set([...(files.has("SKILL.md") ? ["SKILL.md"] : []), ...find("skills", /(^|\/)SKILL\.md$/i)]);
  for (const path of skillFiles)
    attempt(path, () =>
      add(found.skills, readSkill(path, textOf(files, path), posix.basename(posix.dirname(`${name}/${path}`)), false)),
    );
  for (const path of find("commands", markdown).filter((path) => !skillFiles.has(path)))
    attempt(path, () => {
      const command = readSkill(path, textOf(files, path), posix.basename(path).slice(0, -3), true);
      // A command is often a shortcut to the skill of the same name.
      const isTaken = found.skills.some(({ name, isCommand }) => name === command.name && !isCommand);
      add(found.skills, isTaken ? { ...command, name: `${command.name}:command`, isOwnersOnly: true } : command);
    });
  for (const path of find("agents", markdown))
    attempt(path, () => {
      const text = textOf(files, path);
      const { remarks, ...agent } = readAgent(text);
      add(found.agents, {
        ...agent,
        name: nameIn(text, posix.basename(path).slice(0, -3)),
        description: describe(text),
      });
      if (remarks.length > 0) found.unused.push(`${path}: its ${remarks.join(", and its ")}.`);
    });

  const declarations = new Set([files.has(".mcp.json") && ".mcp.json", manifest.mcpServers].flat().map(withoutDot));
  for (const declaration of [...declarations].filter(Boolean)) {
    const isFile = typeof declaration === "string";
    attempt(isFile ? declaration : "mcpServers", () => {
      for (const [name, table] of serversIn(isFile ? JSON.parse(textOf(files, declaration)) : declaration))
        attempt(`The MCP server ${name}`, () => {
          const server = readServer(name, table, variables);
          if ("line" in server) add(found.machineServers, server);
          else add(found.remoteServers, server);
        });
    });
  }

  for (const [key, place, why] of UNUSABLE)
    if (manifest[key] || (place && all.some((path) => path.startsWith(place)))) found.unused.push(why);
  if ([found.skills, found.agents, found.remoteServers, found.machineServers].some(({ length }) => length > 0))
    return found;
  throw new Problem(
    [`${name} has no skill, command, agent or MCP server that Farhand can use.`, ...found.unused].join("\n"),
    found.unused.length > 0
      ? "Nothing was changed."
      : "A plugin has skills/NAME/SKILL.md, commands/NAME.md, agents/NAME.md or .mcp.json.",
  );
}

const withoutDot = (place: unknown) => (typeof place === "string" ? posix.normalize(place) : place);

function readManifest(files: PluginFiles) {
  try {
    const { data, error } = Manifest.safeParse(files.has(MANIFEST) ? JSON.parse(textOf(files, MANIFEST)) : {});
    if (error) throw new Error(`${error.issues[0]?.path.join(".")} has the wrong type`);
    return data;
  } catch (error) {
    throw new Problem(`The plugin's ${MANIFEST} is broken: ${messageOf(error)}.`, "Nothing was changed.");
  }
}

function textOf(files: PluginFiles, path: string): string {
  const bytes = files.get(path)?.bytes;
  if (!bytes) throw new Error("it is missing");
  if (bytes.length > MAX_TEXT_BYTES) throw new Error(`it is over ${MAX_TEXT_BYTES / 1000} kB`);
  if (bytes.includes(0)) throw new Error("it isn't saved as UTF-8");
  return new TextDecoder().decode(bytes).replace(/\r\n?/g, "\n");
}

function nameIn(text: string, fallback: string): string {
  const given = frontMatterField(text, "name");
  return NAME.test(given) ? given : fallback.replaceAll(" ", "-");
}

function describe(text: string): string {
  const firstLine = () => withoutFrontMatter(text).replace(/^#+ /, "").split("\n", 1)[0] ?? "";
  return (frontMatterField(text, "description") || firstLine()).slice(0, MAX_DESCRIPTION_LENGTH);
}

function readSkill(path: string, file: string, fallbackName: string, isCommand: boolean): Skill {
  const text = withoutFrontMatter(file);
  if (!text) throw new Error("it has no instructions");
  const name = isCommand ? nameIn("", fallbackName) : nameIn(file, fallbackName);
  const isOwnersOnly = /^(true|yes|on|1)\b/i.test(frontMatterField(file, "disable-model-invocation"));
  return { name, description: describe(file), path, text, isCommand, isOwnersOnly };
}
