/** Parses and validates incoming data. */
import type { z } from "zod";
import type { FieldFault } from "../../common/api/field-faults.ts";
import { messageOf } from "../../common/problem.ts";
import { Rejection } from "./rejection.ts";

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text || "{}");
  } catch (error) {
    throw new Rejection("invalid", `The body is not JSON: ${messageOf(error)}.`);
  }
}

export class InvalidFields extends Rejection {
  constructor(
    cause: string,
    readonly fields: FieldFault[],
  ) {
    super("invalid", cause);
  }
}

const UNITS: Record<string, string> = { string: " characters", array: " items" };
const KINDS: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
};

/** A readable message for an issue whose schema gives none. Undefined keeps zod's default message. */
function problemOf(issue: z.core.$ZodRawIssue): string | undefined {
  const count = (number: number | bigint) => number.toLocaleString("en");
  switch (issue.code) {
    case "invalid_type":
      if (issue.input === undefined) return "is missing";
      return KINDS[issue.expected] && `must be ${KINDS[issue.expected]}`;
    case "too_big": {
      const given = typeof issue.input === "string" ? `, and has ${count(issue.input.length)}` : "";
      const unit = UNITS[issue.origin];
      if (unit) return `can have at most ${count(issue.maximum)}${unit}${given}`;
      return `must be ${issue.inclusive ? "at most" : "less than"} ${count(issue.maximum)}`;
    }
    case "too_small": {
      const unit = UNITS[issue.origin];
      if (unit) return issue.minimum === 1 ? "must not be empty" : `needs at least ${count(issue.minimum)}${unit}`;
      return `must be ${issue.inclusive ? "at least" : "more than"} ${count(issue.minimum)}`;
    }
    case "invalid_value":
      return `must be one of ${issue.values.join(", ")}`;
    case "invalid_format":
      if (issue.format === "url") return "must be a whole address, such as https://example.com";
      return issue.format === "regex"
        ? "has a character or a length that isn't allowed"
        : `is not a valid ${issue.format}`;
    default:
      return undefined;
  }
}

export function checked<Schema extends z.ZodType>(schema: Schema, given: unknown, part: string): z.output<Schema> {
  const parsed = schema.safeParse(given, { error: problemOf });
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues
    .slice(0, 5)
    .map(({ path, message }) => ({ name: path.join("."), problem: message.slice(0, 200).replace(/\.$/, "") }));
  const cause = faults.map(({ name, problem }) => `${name ? `${part}.${name}` : part}: ${problem}`).join("; ");
  // Only a problem that continues a sentence can be shown after a field's name.
  const isForFields = faults.every(({ name, problem }) => name && /^[a-z]/.test(problem));
  throw new InvalidFields(`${cause}.`, isForFields ? faults : []);
}
