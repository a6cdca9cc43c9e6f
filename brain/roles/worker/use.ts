import { z } from "zod";
import type { RemoteServers } from "../../calls/results/errands.ts";
import type { SearchSettings } from "../../calls/web/search-settings.ts";
import { defineTool, type Tool } from "../../loop/tool.ts";
import { Rejection } from "../../store/rejection.ts";
import { access } from "./access.ts";
import { checkout } from "./checkout.ts";
import { fetchPage } from "./fetch.ts";
import { input } from "./input.ts";
import { askServer, findTool } from "./mcp.ts";
import { message } from "./message.ts";
import { output } from "./output.ts";
import { pluginFiles, propose, skill } from "./plugins.ts";
import { searchTool } from "./search.ts";
import { send } from "./send.ts";
import { subscribe } from "./subscribe.ts";

const MCP_TOOL = /^([^.]+)\.(.+)$/;

interface Options {
  search: SearchSettings | undefined;
  /** The Worker may propose a plugin. */
  proposes: boolean;
}

function describe({ spec: { name, description, parameters } }: Tool): string {
  const required = Array.isArray(parameters.required) ? parameters.required : [];
  const args = Object.keys(parameters.properties ?? {}).map((arg) => (required.includes(arg) ? arg : `${arg}?`));
  return `${name} {${args.join(", ")}}: ${description}`;
}

/**
 * Makes the tool `use`, which calls tools that are needed too rarely to put their schemas in every request. Models mix
 * up the two ways to call a tool. So `use` also accepts the Worker's `own` tools, and a rare tool can also be called
 * directly by name.
 */
export function useTool(remote: RemoteServers, own: Tool[], { search, proposes }: Options): Tool {
  const rare = [
    output,
    input,
    searchTool(search),
    fetchPage,
    send,
    checkout,
    access,
    subscribe,
    message,
    findTool(remote),
    skill,
    pluginFiles,
    ...(proposes ? [propose] : []),
  ];
  const tool = defineTool({
    name: "use",
    description:
      "Use a rarer tool. output {job, offset?, search?} pages through a job's output. input {job, text, close?} types into a pty or background job; end a line with \\n. search {query} and fetch {url} read the web. send {path} hands a file to the owner.",
    args: { tool: z.string().max(200), args: z.looseObject({}).optional() },
    run(turn, { tool, args = {} }, call) {
      const known = [...rare, ...own].find(({ spec }) => spec.name === tool);
      if (known) return known.run(turn, args, call);
      const [, server, name] = MCP_TOOL.exec(tool) ?? [];
      if (server && name)
        return askServer(turn, call, remote, server, { method: "tools/call", params: { name, arguments: args } });
      const list = [...rare.map(describe), "SERVER.TOOL: An MCP server's tool."].join("\n");
      throw new Rejection("invalid", `There is no tool "${tool}". These go through use:\n${list}`);
    },
  });
  return { ...tool, behind: rare, opens: (name) => rare.some(({ spec }) => spec.name === name) || MCP_TOOL.test(name) };
}
