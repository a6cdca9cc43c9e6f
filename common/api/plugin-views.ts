import { z } from "zod";

const Part = z.object({ name: z.string(), description: z.string() }).meta({ id: "PluginPart" });

export const PluginView = z
  .object({
    id: z.string().describe("Changes whenever the plugin is added or proposed again."),
    name: z.string(),
    state: z.enum(["installed", "proposed", "broken"]),
    problem: z.string().optional().describe("Why a broken plugin is skipped."),
    description: z.string(),
    source: z.string(),
    commit: z.string().optional(),
    digest: z.string().describe("The SHA-256 of its files."),
    skills: z.array(Part),
    commands: z.array(Part),
    presets: z.array(Part),
    remoteServers: z.array(z.object({ name: z.string(), url: z.string() })),
    machineServers: z.array(
      z.object({
        name: z.string(),
        command: z.string(),
        allow: z.string().describe("What to type on a machine to let it run this server."),
        allowedOn: z.array(z.string()),
      }),
    ),
    unused: z.array(z.string()).describe("What Farhand can't use, each with the reason."),
  })
  .meta({ id: "PluginView" });
export type PluginView = z.infer<typeof PluginView>;

export const PluginFilesView = z.object({ id: z.string(), text: z.string() }).meta({ id: "PluginFilesView" });
export type PluginFilesView = z.infer<typeof PluginFilesView>;
