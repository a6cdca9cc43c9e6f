import type { IncomingMessage } from "node:http";
import type { HookRefusal } from "../../../common/api/trigger-views.ts";
import { isSigned, SIGNATURE_HEADER } from "../../connectors/signature.ts";
import { Rejection, type RejectionCode } from "../../store/rejection.ts";
import { createRefusalCounter, NO_SOURCE } from "../../triggers/refused-hooks.ts";
import { readBody } from "../http/body.ts";
import type { ApiContext } from "../http/route.ts";

export const HOOK_PATH = "/v1/hooks/{name}";
const MAX_HOOK_BYTES = 5 * 1024 * 1024;

const REFUSALS: Partial<Record<RejectionCode, HookRefusal>> = { too_large: "size", too_many: "busy" };

/**
 * Creates the webhook handler, which resolves once the payload is stored. An unknown hook gets the same answer as a
 * wrong signature.
 */
export function createHookTaker({ store, sources }: Pick<ApiContext, "store" | "sources">) {
  const count = createRefusalCounter(store);
  return async (name: string, request: IncomingMessage): Promise<void> => {
    const header = (key: string) => request.headers[key]?.toString();
    const source = sources.find((one) => one.name === (name === "github" ? name : `webhook.${name}`));
    const signature = header(SIGNATURE_HEADER);
    try {
      const body = await readBody(request, MAX_HOOK_BYTES);
      if (!source?.hookSecret || !isSigned(source.hookSecret, body, signature))
        throw new Rejection(
          "unauthorized",
          "A hook takes no token, but a signature. X-Hub-Signature-256 is missing or wrong, or no such hook is set up.",
        );
      await source.connector.hook?.(source.port, body.toString(), header);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      if (!source?.hookSecret) count({ source: NO_SOURCE, reason: "unknown" });
      else if (error.code === "unauthorized")
        count({ source: source.name, reason: signature ? "signature" : "unsigned" });
      else {
        const reason = REFUSALS[error.code] ?? "body";
        count({ source: source.name, reason, detail: reason === "body" ? error.message : undefined });
      }
      throw error;
    }
  };
}
