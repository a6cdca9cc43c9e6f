/** For data as it enters. */
import type { z } from "zod";
import { messageOf } from "../../common/problem.ts";
import { Rejection } from "./rejection.ts";

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text || "{}");
  } catch (error) {
    throw new Rejection("invalid", `The body is not JSON: ${messageOf(error)}.`);
  }
}

export function checked<Schema extends z.ZodType>(schema: Schema, given: unknown, part: string): z.output<Schema> {
  const parsed = schema.safeParse(given);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues
    .slice(0, 5)
    .map(({ path, message }) => `${[part, ...path].join(".")}: ${message.slice(0, 200)}`);
  throw new Rejection("invalid", `${faults.join("; ")}.`);
}
