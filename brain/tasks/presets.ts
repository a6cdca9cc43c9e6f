/** A preset chooses a Worker's prompt, tools, model and sandbox profile. A task keeps the one that it began with. */
import { z } from "zod";
import { SECRET_NAME_PATTERN } from "../../common/limits.ts";

export const WORKER_TOOLS = [
  "start",
  "stop",
  "output",
  "input",
  "read",
  "write",
  "edit",
  "use",
  "recall",
  "run",
] as const;

const Fields = z.strictObject({
  /** Shown to the Router, which chooses the preset. */
  description: z.string().max(200).optional(),
  /** Appended to the Worker's own prompt. */
  prompt: z.string().max(20_000).optional(),
  /** The tools besides `report`, which every Worker has. By default, all but `run`. */
  tools: z.array(z.enum(WORKER_TOOLS)).optional(),
  model: z.string().min(1).optional(),
  profile: z
    .string()
    .regex(/^[\w-]{1,64}$/)
    .optional(),
  /** A shell line that does the task in place of a Worker, with these secrets. */
  command: z.string().min(1).max(2000).optional(),
  /** Like `command`, but the shell line starts an agent that speaks the Agent Client Protocol. */
  agent: z.string().min(1).max(2000).optional(),
  secrets: z.array(z.string().regex(SECRET_NAME_PATTERN)).max(32).optional(),
  /** The agent's own ids for a way to sign in, and for a mode of its session. */
  auth: z.string().min(1).max(200).optional(),
  mode: z.string().min(1).max(200).optional(),
  /** How the agent's requests for permission are handled. The default is "allow". */
  permissions: z.enum(["allow", "ask"]).optional(),
});

export const Preset = Fields.refine(({ command, agent }) => !(command && agent), "Give command or agent, not both")
  .refine(
    ({ agent, auth, mode, permissions }) => agent || !(auth || mode || permissions),
    "auth, mode and permissions need an agent",
  )
  .refine(
    ({ agent, tools, model }) => !agent || !(tools || model),
    "An agent has its own tools and model. Choose them in its command line",
  );
export type Preset = z.infer<typeof Preset>;
export type NamedPreset = Preset & { name: string };

const CREATOR_PROMPT = `You write a Farhand plugin: a folder, named for the plugin, with one or more of these.
- skills/NAME/SKILL.md: instructions that a Worker reads when they apply. Its scripts go beside it, and it calls them as \${CLAUDE_SKILL_DIR}/FILE.
- commands/NAME.md: what a Worker is told when the owner types /NAME. $ARGUMENTS stands for the rest of their message.
- agents/NAME.md: a preset, whose text follows a Worker's prompt. A line "tools: Read, Grep, Bash, Edit, Write, WebFetch" in its front matter limits its tools.
- .mcp.json: {"mcpServers": {NAME: {"command", "args"} or {"url"}}}. \${CLAUDE_PLUGIN_ROOT} is the plugin's folder.
Each Markdown file starts with front matter: "---", "description: when to use it", "---". Put no secret in any file.
Try it before you propose it: follow its instructions on a small example, and run each script and server.
Then use propose {path}, which checks the folder and shows it to the owner. Only the owner can install it, so report it as proposed.`;

export const BUILT_IN_PRESETS: Record<string, Preset> = {
  standard: {},
  minimal: { description: "shell and edit only", tools: ["start", "stop", "edit"] },
  code: {
    description: "for repetitive work",
    tools: ["start", "stop", "read", "write", "edit", "use", "recall", "run"],
  },
  review: {
    description: "read-only",
    prompt: "This task is a review, and nothing that you write is kept. Report each finding with its file and line.",
    tools: ["start", "stop", "output", "read", "recall"],
    profile: "read-only",
  },
  creator: { description: "writes a new skill, preset or plugin", prompt: CREATOR_PROMPT },
};

export const presetOf = ({ preset }: { preset: string }): NamedPreset => JSON.parse(preset);

/** Whether another agent does the task. Its Worker's session then stays paused, and only keeps the log. */
export function isHandedOver(task: { preset: string }): boolean {
  const { command, agent } = presetOf(task);
  return Boolean(command || agent);
}

/** Whether a task's Worker has the tool `use`, and so may be told of the tools behind it. */
export const hasUse = (task: { preset: string }) =>
  !isHandedOver(task) && (presetOf(task).tools?.includes("use") ?? true);
