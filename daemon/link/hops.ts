/** Names the hop at which a connection failed, in words that stay the same from one attempt to the next. */
import { codeOf, messageOf } from "../../common/problem.ts";
import { localNetworkAdvice } from "../net/local-network.ts";

export const HOP_TIMEOUT_MS = 10_000;
const MAX_CAUSE_LENGTH = 300;

const CAUSES: [RegExp, string][] = [
  [/ABORT_ERR/, `there was no answer within ${HOP_TIMEOUT_MS / 1000} s; a firewall may be in the way`],
  [/ENOTFOUND|EAI_AGAIN|EAI_FAIL/, "DNS doesn't know that name"],
  [/ECONNREFUSED/, "nothing is listening there (connection refused)"],
  [/E(HOST|NET)(UNREACH|DOWN)|EADDRNOTAVAIL/, "the network has no route to it"],
  [/not yet valid|has expired/i, "TLS finds its certificate out of date, so check the clocks of both machines"],
  [/wrong version number|packet length too long/i, "what answers there doesn't speak TLS"],
  [/before secure TLS/i, "the connection was closed during the TLS handshake"],
];

export const isUntrusted = (error: unknown) =>
  /self.signed|unable to (verify|get)|signature failure|altnames/i.test(messageOf(error));

/** A failure whose message is already written for the owner and names the hop. */
export class HopFailure extends Error {}

export function explainFailure(error: unknown): string {
  if (error instanceof HopFailure) return error.message;
  const message = messageOf(error);
  const known = CAUSES.find(([pattern]) => pattern.test(`${codeOf(error)} ${message}`));
  return (known?.[1] ?? message.replace(/\.$/, "").slice(0, MAX_CAUSE_LENGTH)) + localNetworkAdvice(error);
}
