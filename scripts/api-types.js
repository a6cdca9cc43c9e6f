// Writes the API's schemas as plain types, for clients without zod. Run as a script, it updates the Python types.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
export const PYTHON_VIEWS = "clients/python/farhand/views.py";

/** The JSON Schema of each type that clients/typescript/views.ts lists, and of the types that those refer to. */
async function readSchemas() {
  const list = readFileSync(`${ROOT}clients/typescript/views.ts`, "utf8").replaceAll("export type {", "export {");
  const stdin = { contents: `${list}export { z } from "zod";`, resolveDir: `${ROOT}clients/typescript` };
  const { outputFiles } = await build({ stdin, bundle: true, format: "esm", write: false });
  const { z, ...views } = await import(
    `data:text/javascript;base64,${Buffer.from(outputFiles[0].contents).toString("base64")}`
  );
  const { properties, $defs } = z.toJSONSchema(z.object(views));
  return Object.entries({ ...properties, ...$defs }).sort(([one], [other]) => (one < other ? -1 : 1));
}

const nameOf = ({ $ref }) => $ref.split("/").at(-1);
const membersOf = (schema) => schema.oneOf ?? schema.anyOf;
const literalsOf = (schema) => (schema.enum ?? [schema.const]).map((value) => JSON.stringify(value));
const isLiteral = (schema) => "enum" in schema || "const" in schema;
const fieldsOf = ({ properties, required = [] }) =>
  Object.entries(properties).map(([name, field]) => ({ name, field, isRequired: required.includes(name) }));

function plain(names, schema) {
  if (Object.hasOwn(names, schema.type)) return names[schema.type];
  throw new Error(`scripts/api-types.js can't write a type for ${JSON.stringify(schema)}.`);
}

export async function typeScriptViews() {
  const comment = ({ description }, indent) => (description ? `${indent}/** ${description} */\n` : "");
  function typeOf(schema, indent) {
    if (schema.$ref) return nameOf(schema);
    if (isLiteral(schema)) return literalsOf(schema).join(" | ");
    if (schema.allOf) return schema.allOf.map((part) => `(${typeOf(part, indent)})`).join(" & ");
    if (membersOf(schema))
      return membersOf(schema)
        .map((member) => typeOf(member, indent))
        .join(" | ");
    if (schema.items) return `Array<${typeOf(schema.items, indent)}>`;
    if (!schema.properties)
      return plain({ string: "string", integer: "number", number: "number", boolean: "boolean" }, schema);
    const inner = `${indent}  `;
    const lines = fieldsOf(schema).map(
      ({ name, field, isRequired }) =>
        `${comment(field, inner)}${inner}${name}${isRequired ? "" : "?"}: ${typeOf(field, inner)};\n`,
    );
    return `{\n${lines.join("")}${indent}}`;
  }
  const schemas = await readSchemas();
  return schemas
    .map(([name, schema]) => `${comment(schema, "")}export type ${name} = ${typeOf(schema, "")};\n`)
    .join("\n");
}

export async function pythonViews() {
  const schemas = new Map(await readSchemas());
  const written = new Map();
  const capital = (word) => word[0].toUpperCase() + word.slice(1);
  const resolve = (schema) => (schema.$ref ? schemas.get(nameOf(schema)) : schema);

  /** Python can't intersect types, so the common fields go into each member of the union. */
  function spread([common, union]) {
    return membersOf(union).map(({ properties, required }) => ({
      properties: { ...properties, ...common.properties },
      required: [...required, ...common.required],
    }));
  }

  /** The Python type of a schema. An object type needs a name, so it is first defined as `name`. */
  function typeOf(schema, name) {
    if (schema.$ref) return define(nameOf(schema));
    if (isLiteral(schema)) return `Literal[${literalsOf(schema).join(", ")}]`;
    const members = schema.allOf ? spread(schema.allOf.map(resolve)) : membersOf(schema);
    if (members)
      return members.map((member) => typeOf(member, capital(member.properties.type.const) + name)).join(" | ");
    if (schema.items) return `list[${typeOf(schema.items, name)}]`;
    if (!schema.properties) return plain({ string: "str", integer: "int", number: "float", boolean: "bool" }, schema);
    const lines = fieldsOf(schema).map(({ name: key, field, isRequired }) => {
      const type = typeOf(field, name + capital(key));
      const comment = field.description ? `        # ${field.description}\n` : "";
      return `${comment}        "${key}": ${isRequired ? type : `NotRequired[${type}]`},\n`;
    });
    // TypedDict's class syntax can't declare a field named `from`, so use the call syntax.
    written.set(name, `${name} = TypedDict(\n    "${name}",\n    {\n${lines.join("")}    },\n)\n`);
    return name;
  }

  function define(name) {
    const type = written.has(name) ? name : typeOf(schemas.get(name), name);
    if (type !== name) written.set(name, `${name} = ${type}\n`);
    return name;
  }

  for (const name of schemas.keys()) if (name !== "FeedItem") define(name);
  const head = '"""The shapes of the HTTP API. `npm run generate` writes this file from common/api/."""\n';
  return [head, "from typing import Literal, NotRequired, TypedDict\n", ...written.values()].join("\n");
}

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(ROOT + PYTHON_VIEWS, await pythonViews());
