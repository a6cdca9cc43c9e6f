import type { IncomingMessage } from "node:http";
import { isSigned, SIGNATURE_HEADER } from "../../connectors/signature.ts";
import type { OpenSource } from "../../connectors/sources.ts";
import { Rejection } from "../../store/rejection.ts";
import { readBody } from "../http/body.ts";

export const HOOK_PATH = "/v1/hooks/{name}";
const MAX_HOOK_BYTES = 5 * 1024 * 1024;

/** Resolves once what the request brings is stored. An unknown hook is answered like a wrong signature. */
export async function takeHook(sources: OpenSource[], name: string, request: IncomingMessage): Promise<void> {
  const header = (key: string) => request.headers[key]?.toString();
  const source = sources.find((one) => one.name === (name === "github" ? name : `webhook.${name}`));
  const body = await readBody(request, MAX_HOOK_BYTES);
  if (!source?.hookSecret || !isSigned(source.hookSecret, body, header(SIGNATURE_HEADER)))
    throw new Rejection(
      "unauthorized",
      "A hook takes no token, but a signature. X-Hub-Signature-256 is missing or wrong, or no such hook is set up.",
    );
  await source.connector.hook?.(source.port, body.toString(), header);
}
