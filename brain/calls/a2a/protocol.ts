/** What both directions share of A2A 1.0 over JSON-RPC. */
import { z } from "zod";
import { MAX_ATTACHMENT_BYTES } from "../../../common/limits.ts";

export const VERSION = "1.0";
export const VERSION_HEADER = "A2A-Version";
/** A patch number must be ignored. */
export const isKnownVersion = (version: string) => /^1\.0(\.\d+)?$/.test(version);

/** Of a request or an answer. It holds the largest file, in base64, beside a long text. */
export const MAX_BODY_BYTES = MAX_ATTACHMENT_BYTES + 15 * 2 ** 20;

/** A2A leaves it open whether a repeated `messageId` is taken once. A card that lists this extension promises so. */
export const MESSAGE_ONCE = "urn:farhand:a2a:message-once:1";

export const ERROR_CODES = {
  PARSE: -32700,
  INVALID_REQUEST: -32600,
  METHOD_NOT_FOUND: -32601,
  INVALID_PARAMS: -32602,
  INTERNAL: -32603,
  /** JSON-RPC's own code for a server's refusal, which A2A leaves free. */
  REFUSED: -32000,
  TASK_NOT_FOUND: -32001,
  TASK_NOT_CANCELABLE: -32002,
  PUSH_NOTIFICATION_NOT_SUPPORTED: -32003,
  UNSUPPORTED_OPERATION: -32004,
  CONTENT_TYPE_NOT_SUPPORTED: -32005,
  VERSION_NOT_SUPPORTED: -32009,
};

const MAX_MARKS = 500_000;

/**
 * Undefined if the text isn't JSON, or has too many commas and brackets. A body may be large for the sake of its files,
 * and one of that size that is all tiny values would take seconds and a gigabyte to parse.
 */
export function parseBody(text: string): unknown {
  const mark = /[,[{]/g;
  for (let count = 0; mark.test(text); count++) if (count === MAX_MARKS) return undefined;
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** In Protobuf's JSON, null and an empty text both mean that a field is left out. */
export const optional = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => (value === null || value === "" ? undefined : value), schema.optional());

export const Id = z.string().regex(/^\P{Cc}{1,500}$/u, "must be 1 to 500 characters, with no control characters");

function canBeWritten(data: unknown): boolean {
  try {
    JSON.stringify(data);
    return true;
  } catch {
    return false;
  }
}

export const Part = z.object({
  text: z.string().nullish(),
  raw: z
    .string()
    .regex(/^[\w+/-]*={0,2}$/, "must be base64")
    .nullish(),
  url: z.string().nullish(),
  data: z.unknown().refine(canBeWritten, "is nested too deeply").optional(),
  filename: optional(z.string().max(1000)),
});
export type Part = z.infer<typeof Part>;

/** Structured data is read as JSON. Undefined for a file. */
export const textOf = ({ text, data }: Part) =>
  text ?? (data === undefined || data === null ? undefined : JSON.stringify(data));

export const filesOf = (parts: Part[]) =>
  parts.flatMap(({ raw, filename = "file" }) =>
    typeof raw === "string" ? { name: filename, bytes: Buffer.from(raw, "base64") } : [],
  );
