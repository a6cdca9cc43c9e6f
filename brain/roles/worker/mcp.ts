/**
 * The MCP servers that a task may use: its machine's, and the brain's remote ones. If names clash, the machine's wins.
 */
import { z } from "zod";
import type { MachineInfo } from "../../../common/gen/farhand/v1/link_pb.ts";
import { addErrand, type RemoteServers } from "../../calls/results/errands.ts";
import { askMachineServer } from "../../calls/results/machine-mcp.ts";
import type { McpRequest } from "../../calls/results/reader.ts";
import { defineTool, type Outcome, type Tool, type Turn } from "../../loop/tool.ts";
import { getMachine, infoOf } from "../../machines/machines.ts";
import { allowLine, versionIn } from "../../plugins/machine-servers.ts";
import { installedPlugins, type PluginIndex, parseIndex, readIndex, versionOf } from "../../plugins/plugins.ts";
import type { CallRef } from "../../sessions/events.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import { presetOf } from "../../tasks/presets.ts";
import { getTask, type Task } from "../../tasks/tasks.ts";
import { PENDING } from "./quick-job.ts";

const MAX_FACT_LENGTH = 300;

async function serversOf(db: Db, taskId: string, remote: RemoteServers) {
  const task = await getTask(db, taskId);
  const plugins = task.trust === "owner" ? await readIndex(db) : parseIndex("");
  return { task, ...serversFor(task, infoOf(await getMachine(db, task.machineId)), remote, plugins) };
}

function serversFor(
  { trust, isAhead }: Pick<Task, "trust" | "isAhead">,
  machine: MachineInfo,
  remote: RemoteServers,
  plugins: PluginIndex,
) {
  // A task that works ahead gets no secrets, and MCP servers have some.
  if (isAhead) return { local: [], names: [] };
  const local = machine.mcpServers.filter(({ command }) =>
    [undefined, ...plugins.versions].includes(versionIn(command)),
  );
  const allowed = [...remote].filter(([, { outsiders }]) => outsiders || trust === "owner");
  const names = [...local.map(({ name }) => name), ...allowed.map(([name]) => name), ...plugins.remoteServers];
  return { local, names: [...new Set(names)] };
}

export function shortList(names: string[]): string {
  const all = names.join(", ");
  return all.length > MAX_FACT_LENGTH ? `${all.slice(0, all.lastIndexOf(", ", MAX_FACT_LENGTH))} and more` : all;
}

/** Lists only the servers' names, so that their tools cost no tokens until they are looked up. */
export function serversFact(...of: Parameters<typeof serversFor>): string {
  const names = shortList(serversFor(...of).names);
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
  const { task, local, names } = await serversOf(tx.db, session, remote);
  const server = local.find((server) => server.name === name);
  if (!names.includes(name)) throw await noSuchServer(tx.db, task, name, names);
  if (server) {
    const version = versionIn(server.command);
    const plugin = version ? (await installedPlugins(tx.db)).find((one) => versionOf(one) === version) : undefined;
    await askMachineServer(tx, session, call, server, request, plugin);
  } else await addErrand(tx, session, call, name, request);
  return PENDING;
}

async function noSuchServer(db: Db, { trust }: Task, name: string, names: string[]): Promise<Rejection> {
  for (const plugin of trust === "owner" ? await installedPlugins(db) : []) {
    const server = plugin.contents.machineServers.find((server) => server.name === name);
    const remedy = server && `The owner can allow it by typing there:\n${allowLine(plugin, server)}`;
    if (remedy) return new Rejection("forbidden", `This machine doesn't allow ${plugin.name}'s server. ${remedy}`);
  }
  return new Rejection(
    "not_found",
    `You have no MCP server "${name.slice(0, 64)}". Yours: ${names.join(", ") || "none"}.`,
  );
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
