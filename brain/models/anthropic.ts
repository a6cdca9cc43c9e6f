import { createAnthropic } from "@ai-sdk/anthropic";
import { baseOf, type Dialect } from "./dialect.ts";
import { editingBody } from "./request-body.ts";
import { callModel } from "./sdk-call.ts";

export const anthropic: Dialect = (endpoint, request, { fetch, abortSignal }) => {
  const model = createAnthropic({
    baseURL: `${baseOf(endpoint.url).replace(/\/v1$/, "")}/v1`,
    // Left undefined, the key would be taken from the environment and sent to whichever host is set.
    apiKey: endpoint.key ?? "none",
    fetch: request.toolsOff ? withToolsOff(fetch) : fetch,
  })(endpoint.name);
  return callModel(model, endpoint, request, abortSignal);
};

/** The SDK would turn tools off by leaving them out, which misses the cache and breaks a history that has calls. */
function withToolsOff(send: typeof fetch): typeof fetch {
  return editingBody(send, (body: { tools?: object[] }) => ({ ...body, tool_choice: body.tools && { type: "none" } }));
}
