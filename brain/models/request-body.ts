/** Changes to a request's JSON body that the SDK has no option for. */
import type { ToolSpec } from "./model.ts";

export function editingBody<Body>(send: typeof fetch, edit: (body: Body) => object): typeof fetch {
  return (url, init) => send(url, { ...init, body: JSON.stringify(edit(JSON.parse(String(init?.body)))) });
}

/**
 * Gives Gemini each tool's JSON Schema as it is. The SDK converts it to an older form, which can't describe an object
 * with free keys, such as the `args` of `use`.
 */
export function withJsonSchemas(send: typeof fetch, tools: ToolSpec[]): typeof fetch {
  if (tools.length === 0) return send;
  const functionDeclarations = tools.map(({ name, description, parameters }) => ({
    name,
    description,
    parametersJsonSchema: parameters,
  }));
  return editingBody(send, (body: object) => ({ ...body, tools: [{ functionDeclarations }] }));
}
