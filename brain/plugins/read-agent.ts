/** A plugin's agent becomes a preset. It can have fewer tools and a tighter sandbox than usual, and never more. */
import { frontMatterField, withoutFrontMatter } from "../../common/front-matter.ts";
import type { Agent } from "./contents.ts";

type Tools = NonNullable<Agent["tools"]>;

const SHELL: Tools = ["start", "stop", "output"];
/** Maps Claude Code's tools to the equivalent Worker tools. A Worker searches files by running commands. */
const EQUIVALENTS: [RegExp, Tools][] = [
  [/^(Bash|PowerShell|Grep|Glob|LS|start)$/, SHELL],
  [/^(Read|NotebookRead|read)$/, ["read"]],
  [/^(Write|write)$/, ["write"]],
  [/^(Edit|MultiEdit|NotebookEdit|edit)$/, ["edit"]],
  [/^(WebFetch|WebSearch|Skill|use|mcp__.*)$/, ["use"]],
];
const CHANGES_FILES = /^(Bash|PowerShell|Write|Edit|MultiEdit|NotebookEdit|start|write|edit)$/;
const ALL = ["Bash", "Read", "Write", "Edit", "Skill"];

/** Parses a list of tool names, such as `Read, Bash(git log:*)` or `["Read"]`. */
const namesIn = (list: string): string[] => list.replace(/\([^)]*\)/g, "").match(/[A-Za-z][\w-]*/g) ?? [];

/** Reads an agent's file. `remarks` lists the settings that the preset doesn't support. */
export function readAgent(file: string): Omit<Agent, "name" | "description"> & { remarks: string[] } {
  const prompt = withoutFrontMatter(file);
  if (!prompt) throw new Error("it has no instructions");
  const field = (name: string) => frontMatterField(file, name);
  const [listed, refused] = [namesIn(field("tools")), namesIn(field("disallowedTools"))];
  const remarks = [
    ...(["", "inherit"].includes(field("model")) ? [] : [`model (${field("model").slice(0, 40)})`]),
    ...(/Bash\(/.test(field("tools") + field("disallowedTools")) ? ["rules for single commands"] : []),
    ...["permissionMode", "mcpServers"].filter(field),
    ...(/^hooks:/m.test(file.slice(0, -prompt.length)) ? ["hooks"] : []),
  ];
  if (listed.length + refused.length === 0) return { prompt, remarks };

  const names = (listed.length > 0 ? listed : ALL).filter((name) => !refused.includes(name));
  const matched = EQUIVALENTS.flatMap(([pattern, tools]) => (names.some((name) => pattern.test(name)) ? tools : []));
  const isReadOnly = !names.some((name) => CHANGES_FILES.test(name));
  // A Worker needs the `use` tool to reach the plugin's own files.
  if (/\bCLAUDE_PLUGIN_ROOT\b/.test(prompt) && !matched.includes("use")) matched.push("use");
  if (matched.includes("use") && refused.some((name) => /^(WebFetch|WebSearch|mcp__.*)$/.test(name)))
    remarks.push("ban on single web or MCP tools");
  return { prompt, remarks, tools: [...matched, "recall"], ...(isReadOnly && { profile: "read-only" }) };
}
