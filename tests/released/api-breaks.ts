import { portablePattern } from "../../brain/api/openapi.ts";

const FLAGS = ["open", "review", "follow", "stat", "markers"];
const PROSE = ["summary", "description", "version"];
const DEMANDS = /^(required|enum|const|pattern|format|min[A-Z]?\w*|max[A-Z]?\w*)$/;

/** Where an OpenAPI document has done anything but grow: all that it promised stands, and no request must do more. */
export function breaks(before, after, path = []) {
  const [key, here] = [path.at(-1), [path.join(" ")]];
  const isRequest = path.includes("requestBody") || path.includes("parameters");
  if (typeof before === "string" && PROSE.includes(key)) return [];
  if (key === "pattern" && typeof before === "string" && portablePattern(before) === after) return [];
  if (isRequest && DEMANDS.test(key) && path.at(-2) !== "properties") {
    if (after === undefined) return [];
    if (before === undefined) return here;
    if (key === "required" && Array.isArray(after)) return after.every((name) => before.includes(name)) ? [] : here;
    if (typeof after === "number" && key !== "const")
      return (key.startsWith("max") ? after >= before : after <= before) ? [] : here;
  }
  if (before === undefined) return [];
  if (typeof before !== "object" || typeof after !== "object" || !before || !after) return before === after ? [] : here;
  if (Array.isArray(before)) {
    const stands = (item) => after.some((other) => breaks(item, other, [...path, "item"]).length === 0);
    return before.every(stands) ? [] : here;
  }
  return Object.keys({ ...before, ...after }).flatMap((name) => breaks(before[name], after[name], [...path, name]));
}

/** The first release's document left out some demands that its brain did make. */
export function withOmissionsFilled(document) {
  for (const [path, methods] of Object.entries(document.paths)) {
    for (const { requestBody, parameters = [] } of Object.values(methods)) {
      if (requestBody?.content["application/json"].schema.required) requestBody.required = true;
      for (const parameter of parameters) {
        if (FLAGS.includes(parameter.name)) parameter.schema.type = "boolean";
        if (parameter.name === "Idempotency-Key") parameter.schema.maxLength ??= 255;
        if (parameter.name === "q" || (parameter.name === "step" && path.endsWith("/request")))
          parameter.required = true;
      }
    }
  }
  return document;
}
