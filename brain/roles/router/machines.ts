import { timeIn } from "../../../common/zoned-time.ts";
import { defineTool } from "../../loop/tool.ts";
import { infoOf, listMachines, type Machine } from "../../machines/machines.ts";
import { ownersZone } from "../../store/time-zone.ts";

const LISTED_MACHINES = 200;

export const machines = defineTool({
  name: "machines",
  description: "List the machines with their systems and workspaces.",
  args: {},
  async run({ tx }) {
    const zone = await ownersZone(tx.db);
    const all = await listMachines(tx.db);
    const lines = all.slice(0, LISTED_MACHINES).map((machine) => describe(machine, zone));
    if (all.length > lines.length) lines.push(`and ${all.length - lines.length} more`);
    return { result: lines.join("\n") || "No machine is paired.", wake: true };
  },
});

function describe(machine: Machine, zone: string): string {
  const { platform, arch, workspaces } = infoOf(machine);
  const presence = machine.linkId ? "online" : `offline since ${timeIn(machine.presenceAt, zone)}`;
  return `${machine.name}: ${presence}; ${platform ? `${platform} ${arch}; workspaces ${workspaces.join(", ")}` : "never connected"}`;
}
