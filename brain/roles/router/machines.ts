import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { infoOf, listMachines, type Machine } from "../../machines/machines.ts";
import { projectsOf } from "../../machines/projects.ts";
import { projectsInWords } from "./projects.ts";

const LISTED_MACHINES = 200;
/** The total for all machines, divided evenly among them. */
const LISTED_PROJECTS = 200;

export const machines = defineTool({
  name: "machines",
  description: "List machines and their projects.",
  args: { find: z.string().max(200).optional() },
  async run({ tx }, { find = "" }) {
    const all = await listMachines(tx.db);
    const listed = all.slice(0, LISTED_MACHINES);
    const words = find.split(/[\s\0]+/).filter(Boolean);
    const lines = [];
    for (const machine of listed) {
      const { first, count } = await projectsOf(tx.db, machine.id, Math.floor(LISTED_PROJECTS / listed.length), words);
      const none = words.length > 0 ? "none has those words in its path" : "none known";
      lines.push(`${describe(machine)}; projects: ${projectsInWords(first, count) || none}`);
    }
    if (all.length > lines.length) lines.push(`and ${all.length - lines.length} more`);
    return { result: lines.join("\n") || "No machine is paired.", wake: true };
  },
});

function describe(machine: Machine): string {
  const { platform, arch, workspaces } = infoOf(machine);
  const presence = machine.linkId ? "online" : `offline since ${new Date(machine.presenceAt).toISOString()}`;
  return `${machine.name}: ${presence}; ${platform ? `${platform} ${arch}; workspaces ${workspaces.join(", ")}` : "never connected"}`;
}
