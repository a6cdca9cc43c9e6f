import { z } from "zod";
import { beginProgram } from "../../calls/programs/lifetime.ts";
import { MAX_CALLS, MAX_CODE_LENGTH } from "../../calls/programs/limits.ts";
import { comment, typeScriptOf } from "../../calls/programs/typescript.ts";
import { defineTool, type Tool } from "../../loop/tool.ts";

const INTRODUCTION = `Run a program that calls your tools, in loops or side by side. Use it for repetitive work, and to sift large results: you see only what it returns or logs. code is the body of an async function, in JavaScript or TypeScript. It has tools, console and setTimeout, and no imports, files or network of its own. A call that fails throws. Await every call; it may make ${MAX_CALLS}.`;
const MCP = `  /** An MCP tool gives its structured result, or else its text. find shows the types. */ "SERVER.TOOL"(args: object): Promise<unknown>`;

/** `offered` are the Worker's other tools. Their schemas are in the request already, so their types need no comments. */
export function runTool(offered: Tool[]): Tool {
  const direct = offered.filter(({ behind }) => !behind);
  const behind = offered.flatMap(({ behind = [] }) => behind).filter((tool) => !direct.includes(tool));
  const lines = [
    ...direct.map((tool) => signatureOf(tool, false)),
    ...behind.map((tool) => signatureOf(tool, true)),
    ...(behind.length > 0 ? [MCP] : []),
  ];
  const tool = defineTool({
    name: "run",
    description: `${INTRODUCTION}\ndeclare const tools: {\n${lines.join("\n")}\n}`,
    args: { code: z.string().min(1).max(MAX_CODE_LENGTH) },
    async run({ tx, session }, { code }, call) {
      const id = await beginProgram(tx, session, call, code);
      return {
        pending: `${id} is still running. Its result will come as a later message; don't repeat it. stop takes its id.`,
      };
    },
  });
  return { ...tool, isDirectOnly: true };
}

function signatureOf({ spec: { name, description, parameters }, gives }: Tool, hasComments: boolean): string {
  const note = comment(gives?.note ?? (hasComments && description));
  return `  ${note}${name}(args: ${typeScriptOf(parameters, { hasComments })}): Promise<${gives?.type ?? "string"}>`;
}
