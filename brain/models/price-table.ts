/** The maintained table of prices that ships with Farhand. It is read offline, and loaded at the first call that needs it. */
import type { PriceOptions } from "@pydantic/genai-prices";
import { isLoopback } from "../../common/loopback.ts";
import { DEFAULT_MODELS } from "./defaults.ts";
import { isPackage, type ModelSettings } from "./model.ts";

export type Served = Pick<ModelSettings, "api" | "url" | "key" | "name"> & {
  /** Where the owner named the model. `name` is undefined for a default. */
  from?: { name: string | undefined };
};

type Table = typeof import("@pydantic/genai-prices");

/** A private or link-local address, a name with no dot, or one in a domain that isn't public. */
const PRIVATE_HOST =
  /^((10|192\.168|169\.254|172\.(1[6-9]|2\d|3[01])|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\.[\d.]+|\[f[cde].*|[^.:]+|.*\.(local|localhost|internal|lan|home\.arpa|ts\.net))$/;

/**
 * Model names that only a vendor's hosted service has. A local server that offers one and takes a key is a gateway,
 * such as LiteLLM. Older names, such as gpt-4, are left out because they are common aliases for local models.
 */
const HOSTED_ONLY = /^(claude-|gpt-([5-9]|4\.1)|o\d|gemini-|grok-|deepseek-(flash|v\d+-pro|chat|reasoner)$)/;

/**
 * A model's entry, with `dollars` for one call at a given time. Undefined if the table lacks it, or if it runs on the
 * owner's own server.
 */
export async function listing(model: Served) {
  const { api, url, key } = model;
  // Google also takes a name in the form that its list of models gives.
  const name = model.name.replace(/^models\//, "");
  const host = url === undefined ? undefined : URL.parse(url)?.hostname;
  // llama-server answers to any name, so a default name says nothing of the model.
  const isDefault = model.from && !model.from.name && Object.values(DEFAULT_MODELS.openai).includes(name);
  const isGateway = key && (api !== "openai" || (HOSTED_ONLY.test(name) && !isDefault));
  if (host && (isLoopback(host) || PRIVATE_HOST.test(host)) && !isGateway) return undefined;
  const table = await import("@pydantic/genai-prices");
  const seller = sellerOf(table, model);
  const found = seller && table.calcPrice({}, name, seller);
  // The table leaves the prices out both for a free model and for one whose price it doesn't know.
  if (!found || (found.model_price.input_mtok === undefined && !name.endsWith(":free"))) return undefined;
  return {
    ...found.model,
    dollars: (usage: Record<string, number>, at: number) =>
      table.calcPrice(usage, name, { ...seller, timestamp: new Date(at) })?.total_price ?? 0,
  };
}

function sellerOf(table: Table, { api, url, key }: Served): PriceOptions | undefined {
  const known = url && table.findProvider({ providerApiUrl: url });
  if (known) return { providerId: known.id };
  if (isPackage(api)) {
    const parts = api.replace(/^(@|npm:)/, "").split("/");
    const provider = parts.map((part) =>
      table.findProvider({ providerId: part.replace(/-ai-provider$|(?<=together)ai$/, "") }),
    );
    const providerId = provider.find(Boolean)?.id;
    // A package for any OpenAI-compatible server says nothing of who is behind its URL.
    return providerId && !api.includes("compatible") ? { providerId } : undefined;
  }
  // An unknown server that takes a key is assumed to be a gateway, which charges the same as the model's vendor.
  if (url && !key) return undefined;
  if (url && api === "openai") return {};
  return { providerId: api === "responses" ? "openai" : api };
}
