import { createOpenAI } from "@ai-sdk/openai";
import { baseOf, type Dialect } from "./dialect.ts";
import { callModel } from "./sdk-call.ts";

export const responses: Dialect = (endpoint, request, { fetch, abortSignal }) => {
  // Left undefined, the key would be taken from the environment and sent to whichever host is set.
  const provider = createOpenAI({ baseURL: baseOf(endpoint.url), apiKey: endpoint.key ?? "none", fetch });
  return callModel(provider.responses(endpoint.name), endpoint, request, abortSignal);
};
