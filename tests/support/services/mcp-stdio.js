// A server of the official SDK on standard input and output. Its tool says how often it has been called, and in which era.
// The argument is "reject" for one that speaks only revision 2026-07-28, or "serve" for one that also takes the handshake.
import { writeFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

let calls = 0;
serveStdio(
  ({ era }) => {
    const server = new McpServer({ name: "counter", version: "1" });
    server.registerTool("count", {}, () => {
      writeFileSync("counted", `call ${++calls}, ${era}`);
      return { content: [{ type: "text", text: `call ${calls}, ${era}` }] };
    });
    return server;
  },
  { legacy: process.argv[2] },
);
