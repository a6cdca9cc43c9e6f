import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { baseOf, type Dialect } from "./dialect.ts";
import { withJsonSchemas } from "./request-body.ts";
import { callModel } from "./sdk-call.ts";

export const google: Dialect = (endpoint, request, { fetch, abortSignal }) => {
  const { url, key, name } = endpoint;
  const baseURL = url.pathname === "/" ? `${url.origin}/v1beta` : baseOf(url);
  // Left undefined, the key would be taken from the environment and sent to whichever host is set.
  const provider = createGoogleGenerativeAI({
    baseURL,
    apiKey: key ?? "none",
    fetch: withJsonSchemas(fetch, request.tools),
  });
  return callModel(provider(name), endpoint, request, abortSignal);
};
