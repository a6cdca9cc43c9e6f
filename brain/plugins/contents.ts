/** What Farhand takes from a plugin's files. It is stored with the plugin, and checked again when it is read back. */
import { z } from "zod";
import { WORKER_TOOLS } from "../tasks/presets.ts";

const described = { name: z.string(), description: z.string() };

/** A command is a skill that the owner can also call by typing its name. */
const Skill = z.object({
  ...described,
  path: z.string(),
  text: z.string(),
  isCommand: z.boolean(),
  /** If set, a Worker gets this skill only when the owner types its name. */
  isOwnersOnly: z.boolean(),
});
export type Skill = z.infer<typeof Skill>;

const Agent = z.object({
  ...described,
  prompt: z.string(),
  tools: z.array(z.enum(WORKER_TOOLS)).optional(),
  profile: z.literal("read-only").optional(),
});
export type Agent = z.infer<typeof Agent>;

export const Contents = z.object({
  ...described,
  skills: z.array(Skill),
  agents: z.array(Agent),
  remoteServers: z.array(
    z.object({
      name: z.string(),
      /** The URL as the plugin wrote it. Never show `url` or `headers`: they have the owner's values filled in. */
      shownUrl: z.string(),
      url: z.string(),
      headers: z.record(z.string(), z.string()),
      secrets: z.array(z.string()),
    }),
  ),
  machineServers: z.array(z.object({ name: z.string(), line: z.string(), secrets: z.array(z.string()) })),
  unused: z.array(z.string()),
});
export type Contents = z.infer<typeof Contents>;
