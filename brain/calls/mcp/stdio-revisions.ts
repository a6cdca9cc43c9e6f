/**
 * Chooses the MCP revision for a server on a machine. The server is first sent the older handshake. If it refuses that,
 * it gets revision 2026-07-28, in which every request describes itself.
 *
 * The specification suggests the opposite order. But an older server may exit at an unknown first request, or ignore
 * it, so that order needs a second process and a timeout. A newer server must answer the handshake, if only with an
 * error.
 */
import { z } from "zod";
import { RELEASE } from "../../../common/versions.ts";

const REVISION = "2026-07-28";
const CLIENT = { name: "farhand", version: RELEASE };

export const HELLO = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: CLIENT };
export const INITIALIZED = `${JSON.stringify({ jsonrpc: "2.0", method: "notifications/initialized" })}\n`;

const Refusal = z.object({
  error: z.object({
    data: z
      .object({ supported: z.array(z.string()) })
      .optional()
      .catch(undefined),
  }),
});

export function readGreeting(reply: string): { hasHandshake: boolean } | { problem: string } {
  const refusal = Refusal.safeParse(parsed(reply)).data;
  const supported = refusal?.error.data?.supported;
  if (!supported || supported.includes(REVISION)) return { hasHandshake: !refusal };
  return {
    problem: `It speaks only these revisions of MCP, and refused Farhand's: ${supported.join(", ").slice(0, 200)}.`,
  };
}

function parsed(reply: string): unknown {
  try {
    return JSON.parse(reply);
  } catch {
    // Only a long reply is truncated, and refusals are short, so this isn't one.
    return undefined;
  }
}

/** Converts a request's line to revision 2026-07-28. */
export function withEnvelope(line: string): string {
  const request: { params: object } = JSON.parse(line);
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientInfo": CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  return `${JSON.stringify({ ...request, params: { ...request.params, _meta } })}\n`;
}
