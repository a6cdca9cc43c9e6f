/** The MCP servers that a task may use: its machine's, and the brain's remote ones. The machine's win a shared name. */
import { z } from "zod";
import type { MachineInfo } from "../../../common/gen/farhand/v1/link_pb.ts";
import { addErrand, type RemoteServers } from "../../calls/results/errands.ts";
import { askMachineServer } from "../../calls/results/machine-mcp.ts";
import type { McpRequest } from "../../calls/results/reader.ts";
import { defineTool, type Outcome, type Tool, type Turn } from "../../loop/tool.ts";
import { getMachine, infoOf } from "../../machines/machines.ts";
import type { CallRef } from "../../sessions/events.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import { presetOf } from "../../tasks/presets.ts";
import { getTask, type Task } from "../../tasks/tasks.ts";
import { PENDING } from "./quick-job.ts";

const MAX_FACT_LENGTH = 300;

async function serversOf(db: Db, taskId: string, remote: RemoteServers) {
  const task = await getTask(db, taskId);
  return { task, ...serversFor(task, infoOf(await getMachine(db, task.machineId)), remote) };
}

function serversFor({ trust, isAhead }: Pick<Task, "trust" | "isAhead">, machine: MachineInfo, remote: RemoteServers) {
  // Servers have secrets.
  if (isAhead) return { local: [], names: [] };
  const local = machine.mcpServers;
  const allowed = [...remote].filter(([, { outsiders }]) => outsiders || trust === "owner");
  return { local, names: [...new Set([...local.map(({ name }) => name), ...allowed.map(([name]) => name)])] };
}

/** Only names cost tokens until a tool is looked up. */
export function serversFact(...of: Parameters<typeof serversFor>): string {
  const all = serversFor(...of).names.join(", ");
  const names = all.length > MAX_FACT_LENGTH ? `${all.slice(0, all.lastIndexOf(", ", MAX_FACT_LENGTH))} and more` : all;
  return names && `MCP servers: ${names}. use find {server?, search?} lists their tools; then use SERVER.TOOL`;
}

export async function askServer(
  turn: Turn,
  call: CallRef,
  remote: RemoteServers,
  name: string,
  request: McpRequest,
): Promise<Outcome> {
  const { tx, session } = turn;
  const { local, names } = await serversOf(tx.db, session, remote);
  const server = local.find((server) => server.name === name);
  if (server) await askMachineServer(tx, session, call, server, request);
  else if (names.includes(name)) await addErrand(tx, session, call, name, request);
  else
    throw new Rejection(
      "not_found",
      `You have no MCP server "${name.slice(0, 64)}". Yours: ${names.join(", ") || "none"}.`,
    );
  return PENDING;
}

export function findTool(remote: RemoteServers): Tool {
  return defineTool({
    name: "find",
    description: "List the MCP servers, or one's tools.",
    args: { server: z.string().optional(), search: z.string().max(200).optional(), cursor: z.string().optional() },
    async run(turn, { server, search = "", cursor }, call) {
      const { task, names } = await serversOf(turn.tx.db, turn.session, remote);
      const name = server ?? (names.length === 1 ? names[0] : undefined);
      const asTypes = presetOf(task).tools?.includes("run");
      if (name)
        return askServer(turn, call, remote, name, { method: "tools/list", params: { cursor }, search, asTypes });
      return { result: `Name a server: ${names.join(", ") || "there are none"}.`, wake: true };
    },
  });
}
