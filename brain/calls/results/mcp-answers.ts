/** Formats an MCP server's answer for a Worker. The format is the same for servers on a machine and remote ones. */
import { z } from "zod";
import { MAX_IMAGE_BYTES } from "../../../common/limits.ts";
import { MAX_OUTPUT_BYTES } from "../programs/limits.ts";
import { comment, typeScriptOf } from "../programs/typescript.ts";
import type { Answer } from "./answers.ts";
import type { McpRequest } from "./reader.ts";

export const UNSURE = "The call may or may not have taken effect, so check before you repeat it.";
const WANTS_INPUT =
  "The server wants to be sent the call again, with input such as a person's confirmation. Farhand can't do that, so the call is unfinished.";

const MAX_TEXT_LENGTH = 200_000;
/** With more tools than this, a listing gives a line for each and no schemas. */
const MAX_DESCRIBED = 5;
const MAX_LINE_LENGTH = 120;

const Listing = z.object({
  tools: z.array(
    z.object({
      name: z.string(),
      description: z.string().default(""),
      inputSchema: z.unknown(),
      outputSchema: z.unknown().optional(),
    }),
  ),
  nextCursor: z.string().optional(),
});

const InputRequired = z.object({ resultType: z.literal("input_required") });

const optionalText = z.string().optional();
const Called = z.object({
  content: z
    .array(
      z.object({
        type: z.string(),
        text: optionalText,
        data: optionalText,
        uri: optionalText,
        resource: z.object({ uri: optionalText, text: optionalText }).optional(),
      }),
    )
    .default([]),
  structuredContent: z.unknown().optional(),
  isError: z.boolean().optional(),
});

/** Throws if the result isn't what the protocol says. */
export function mcpAnswer(server: string, request: McpRequest, result: unknown): Answer {
  if (InputRequired.safeParse(result).success) return { text: WANTS_INPUT, isError: true };
  const answer = request.method === "tools/list" ? listing(server, request, result) : called(result);
  const rest = answer.text.length > MAX_TEXT_LENGTH ? "\n[The answer is too long, and is cut here.]" : "";
  return { ...answer, text: answer.text.slice(0, MAX_TEXT_LENGTH) + rest };
}

function listing(
  server: string,
  { search, asTypes }: Extract<McpRequest, { method: "tools/list" }>,
  result: unknown,
): Answer {
  const { tools, nextCursor } = Listing.parse(result);
  const words = search.toLowerCase().replace(`${server.toLowerCase()}.`, "").split(/\s+/);
  const named = tools.filter(({ name }) => words.includes(name.toLowerCase()));
  const matching = tools.filter(({ name, description }) =>
    words.every((word) => `${name} ${description}`.toLowerCase().includes(word)),
  );
  const found = [named, matching].find(({ length }) => length > 0) ?? tools;
  const isShort = found.length <= MAX_DESCRIBED;
  const lines = found.map(({ name: own, description, inputSchema, outputSchema }) => {
    const name = `${server}.${own}`;
    if (!isShort) return `${name}: ${description.replace(/\s+/g, " ").slice(0, MAX_LINE_LENGTH)}`;
    if (!asTypes) return `${name}: ${description}\nargs: ${JSON.stringify(inputSchema)}`;
    const gives = outputSchema ? typeScriptOf(outputSchema) : "string";
    return `${comment(description)}${JSON.stringify(name)}(args: ${typeScriptOf(inputSchema)}): Promise<${gives}>`;
  });
  if (!isShort) lines.push("[To see a tool's args, find it again with its name as search.]");
  if (nextCursor) lines.push(`[There are more. Find again with cursor ${JSON.stringify(nextCursor)}.]`);
  return { text: lines.join("\n") || "It has no tools." };
}

function called(result: unknown): Answer {
  const { content, structuredContent, isError } = Called.parse(result);
  const picture = content.find(({ type, data = "" }) => type === "image" && data.length * 0.75 <= MAX_IMAGE_BYTES);
  const parts = content
    .filter((part) => part !== picture)
    .map(
      ({ type, text, uri, resource }) => text ?? resource?.text ?? `[${type} ${uri ?? resource?.uri ?? "left out"}]`,
    );
  const text =
    parts.join("\n") ||
    (structuredContent !== undefined ? JSON.stringify(structuredContent) : picture ? "" : "(empty)");
  const value = structuredContent ?? text;
  const fits = JSON.stringify(value).length <= MAX_OUTPUT_BYTES;
  return { text, isError, image: picture && Buffer.from(picture.data ?? "", "base64"), ...(fits && { value }) };
}
