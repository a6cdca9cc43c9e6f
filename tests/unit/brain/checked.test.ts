import { expect, test } from "vitest";
import { z } from "zod";
import { failureOf } from "../../../brain/api/http/failure.ts";
import { checked } from "../../../brain/store/checked.ts";

function refusalOf(schema, given) {
  try {
    checked(z.strictObject({ field: schema }), given, "body");
  } catch (error) {
    return failureOf(error, "test").body.error;
  }
}

test.each([
  [z.string(), undefined, "is missing"],
  [z.string(), 1, "must be text"],
  [z.string().min(1), "", "must not be empty"],
  [z.string().max(3), "four", "can have at most 3 characters, and has 4"],
  [z.array(z.string()).max(2), ["a", "b", "c"], "can have at most 2 items"],
  [z.int().max(1000), 1001, "must be at most 1,000"],
  [z.number().positive(), 0, "must be more than 0"],
  [z.url(), "example.com", "must be a whole address, such as https://example.com"],
  [z.enum(["a", "b"]), "c", "must be one of a, b"],
  [z.string().regex(/^a$/, "must be the letter a"), "b", "must be the letter a"],
])("a refused field is explained in plain words (%#)", (schema, field, problem) => {
  expect(refusalOf(schema, { field })).toEqual({
    code: "invalid",
    message: `body.field: ${problem}.`,
    fields: [{ name: "field", problem }],
  });
});

test("a fault of the whole body names no field", () => {
  expect(refusalOf(z.string(), { field: "", other: 1 })).toEqual({
    code: "invalid",
    message: expect.stringContaining("other"),
  });
});
