/** Any other AI SDK provider, from a package that the owner installed. */
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { LanguageModelV3, LanguageModelV3Message } from "@ai-sdk/provider";
import { farhandHome } from "../../common/home.ts";
import { isLoopback } from "../../common/loopback.ts";
import { messageOf } from "../../common/problem.ts";
import { adviceOf } from "./advice.ts";
import { keyIn } from "./bounded-fetch.ts";
import { baseOf, type Dialect, type Endpoint, type Transport } from "./dialect.ts";
import { ModelFailure, type ProviderPackage, type ToolSpec } from "./model.ts";
import { withJsonSchemas } from "./request-body.ts";
import { callModel } from "./sdk-call.ts";

const MAX_QUOTE_LENGTH = 400;

type Factory = (options: object) => { languageModel?(name: string): LanguageModelV3 } | undefined;

/** Models are cached, because a provider may keep an access token. */
const models = new WeakMap<Endpoint, LanguageModelV3>();
/** The calls to one model share its fetch, which tells them apart by their signals. */
const toolsOfCall = new WeakMap<AbortSignal, ToolSpec[]>();

export function packageDialect(api: ProviderPackage): Dialect {
  const name = api.replace(/^npm:/, "");
  return async (endpoint, request, { fetch, abortSignal }) => {
    const model =
      models.get(endpoint) ??
      (await modelOf(name, endpoint, withoutAmbientKeys(endpoint, forVertex(fetch))).catch((error: unknown) => {
        if (error instanceof ModelFailure) throw error;
        const said = endpoint.key ? messageOf(error).replaceAll(endpoint.key, "[key]") : messageOf(error);
        const remedy = "Give it what it asks for, or install it again, and start the brain again.";
        throw new ModelFailure(
          `The provider ${name} can't be loaded: ${said.slice(0, MAX_QUOTE_LENGTH)}\n${remedy}`,
          "setup",
        );
      }));
    models.set(endpoint, model);
    toolsOfCall.set(abortSignal, request.tools);
    return callModel(model, endpoint, request, abortSignal);
  };
}

/**
 * Given no key, a package takes one from its own variable. That variable may be set for other programs, so its key
 * never goes to a URL that the settings name, except on loopback.
 */
export function withoutAmbientKeys(endpoint: Endpoint, send: typeof fetch): typeof fetch {
  const { url, key } = endpoint;
  if (key || url.protocol === "package:" || isLoopback(url.hostname)) return send;
  return async (input, init) => {
    const sent = keyIn(init);
    const variable = sent && Object.keys(process.env).find((name) => process.env[name]?.trim() === sent);
    if (!variable) return send(input, init);
    throw new ModelFailure(
      `${url.host} has no key of its own, and the one in ${variable} isn't sent to another URL.\n${adviceOf(endpoint).key}`,
      "setup",
    );
  };
}

function forVertex(send: typeof fetch): typeof fetch {
  return (url, init) => {
    const tools = String(url).includes(":streamGenerateContent") && init?.signal && toolsOfCall.get(init.signal);
    return withJsonSchemas(send, tools || [])(url, init);
  };
}

async function modelOf(name: string, { url, key, name: id }: Endpoint, fetch: Transport["fetch"]) {
  const exported: Record<string, unknown> = await import(pathToFileURL(locate(name)).href);
  const create = Object.entries(exported).find(
    ([key, value]) => /^create[A-Z]/.test(key) && typeof value === "function",
  );
  const baseURL = url.protocol === "package:" ? undefined : baseOf(url);
  const model = (create?.[1] as Factory | undefined)?.({ baseURL, apiKey: key, fetch })?.languageModel?.(id);
  const version: string | undefined = model?.specificationVersion;
  if (model && version === "v3") return model;
  if (model && version === "v4") return fromVersion4(model);
  throw new ModelFailure(
    `${name} is not a provider for version 6 or 7 of the AI SDK.\nInstall a version that is.`,
    "setup",
  );
}

/**
 * Looks for the package in Farhand's home, and then beside Farhand. It never looks in the current folder, which may be
 * anybody's project.
 */
function locate(name: string): string {
  const home = farhandHome();
  for (const from of [join(home, "package.json"), import.meta.url]) {
    try {
      return createRequire(from).resolve(name);
    } catch {
      // Not installed there.
    }
  }
  const installable = name.split("/", name.startsWith("@") ? 2 : 1).join("/");
  throw new ModelFailure(
    `The provider ${name} isn't installed.\nRun \`npm install --prefix "${home}" ${installable}\`, and start the brain again.`,
    "setup",
  );
}

/** Adapts version 4 of the interface. For what Farhand sends and reads, it differs only in how it takes an image. */
function fromVersion4(model: LanguageModelV3): LanguageModelV3 {
  const tagged = (message: LanguageModelV3Message) => {
    if (message.role !== "user") return message;
    const content = message.content.map((part) =>
      part.type === "file" ? { ...part, data: { type: "data", data: part.data } } : part,
    );
    return { ...message, content } as LanguageModelV3Message;
  };
  const doStream: LanguageModelV3["doStream"] = (options) =>
    model.doStream({ ...options, prompt: options.prompt.map(tagged) });
  return Object.create(model, { doStream: { value: doStream } });
}
