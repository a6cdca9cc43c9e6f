import { z } from "zod";
import type { RemoteServers } from "../../calls/results/errands.ts";
import { defineTool, type Tool } from "../../loop/tool.ts";
import { Rejection } from "../../store/rejection.ts";
import { access } from "./access.ts";
import { checkout } from "./checkout.ts";
import { fetchPage } from "./fetch.ts";
import { input } from "./input.ts";
import { askServer, findTool } from "./mcp.ts";
import { output } from "./output.ts";
import { send } from "./send.ts";
import { subscribe } from "./subscribe.ts";

/** The door to the tools that are too rare for every request to pay for their schemas. */
export function useTool(remote: RemoteServers): Tool {
  const rare = [output, input, fetchPage, send, checkout, access, subscribe, findTool(remote)];
  return defineTool({
    name: "use",
    description:
      "Use a rarer tool. output {job, offset?, search?} pages through a job's output. input {job, text, close?} types into a pty or background job; end a line with \\n. fetch {url} reads a web page. send {path} hands a file to the owner.",
    args: { tool: z.string().max(200), args: z.looseObject({}).optional() },
    run(turn, { tool, args = {} }, call) {
      const known = rare.find(({ spec }) => spec.name === tool);
      if (known) return known.run(turn, args, call);
      const [, server, name] = /^([^.]+)\.(.+)$/.exec(tool) ?? [];
      if (server && name)
        return askServer(turn, call, remote, server, { method: "tools/call", params: { name, arguments: args } });
      const names = rare.map(({ spec }) => spec.name).join(", ");
      throw new Rejection("invalid", `There is no tool "${tool}". Use ${names}, or an MCP server's as SERVER.TOOL.`);
    },
  });
}
