/** A JSON Schema as a TypeScript type, for a model to read. What has no short equivalent becomes `unknown`. */

/** An MCP server writes its own schemas, which may nest deeply or refer to themselves. */
const MAX_DEPTH = 6;
const MAX_NODES = 2000;

type Schema = Record<string, unknown>;

const isSchema = (value: unknown): value is Schema => typeof value === "object" && value !== null;
const listOf = (value: unknown): unknown[] | undefined => (Array.isArray(value) ? value : undefined);

const propertyName = (name: string) => (/^[A-Za-z_$][\w$]*$/.test(name) ? name : JSON.stringify(name));

export const comment = (text: unknown) =>
  typeof text === "string" && text ? `/** ${text.replaceAll("*/", "* /").replace(/\s+/g, " ").trim()} */ ` : "";

export function typeScriptOf(root: unknown, { hasComments = true } = {}): string {
  let nodes = 0;

  function typeOf(schema: unknown, depth: number): string {
    if (!isSchema(schema) || depth > MAX_DEPTH || ++nodes > MAX_NODES) return "unknown";
    const inner = (part: unknown) => typeOf(part, depth + 1);
    if (typeof schema.$ref === "string") return inner(resolve(root, schema.$ref));
    const values = "const" in schema ? [schema.const] : listOf(schema.enum);
    if (values) return values.map((value) => JSON.stringify(value)).join(" | ");
    const options = listOf(schema.anyOf ?? schema.oneOf) ?? listOf(schema.type)?.map((type) => ({ ...schema, type }));
    if (options) return options.map(inner).join(" | ");
    if (Array.isArray(schema.allOf)) return schema.allOf.map((part) => `(${inner(part)})`).join(" & ");
    if (schema.type === "array") return `Array<${inner(schema.items)}>`;
    if (schema.type === "integer") return "number";
    if (["string", "number", "boolean", "null"].includes(String(schema.type))) return String(schema.type);
    if (!isSchema(schema.properties))
      return schema.type === "object" ? `Record<string, ${inner(schema.additionalProperties)}>` : "unknown";
    const fields = Object.entries(schema.properties).map(([name, field]) => {
      const note = hasComments && isSchema(field) ? comment(field.description) : "";
      return `${note}${propertyName(name)}${listOf(schema.required)?.includes(name) ? "" : "?"}: ${inner(field)}`;
    });
    return `{${fields.join(", ")}}`;
  }

  return typeOf(root, 0);
}

function resolve(root: unknown, pointer: string): unknown {
  const [start, ...path] = pointer.split("/");
  return start === "#" ? path.reduce((part, key) => (isSchema(part) ? part[key] : undefined), root) : undefined;
}
