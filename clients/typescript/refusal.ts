/** Turns a failed connection, or an answer that is no success, into an error. */
import { codeOf, messageOf } from "../../common/problem.ts";
import { FarhandError, type Refusal, Unreachable } from "./errors.ts";

export function unreachable(
  url: string,
  cause: unknown,
  uncertain = codeOf(cause) === "ECONNRESET" || codeOf(cause) === "EPIPE",
): Unreachable {
  const remedy = /CERT|SIGNATURE/.test(codeOf(cause) ?? "")
    ? "Use the name that its certificate is for. If that is from a CA of your own, set NODE_EXTRA_CA_CERTS."
    : "Start one with `farhand up`, or name yours with `farhand login URL`.";
  return new Unreachable(`Can't reach the brain at ${url}: ${messageOf(cause)}.\n${remedy}`, uncertain);
}

export function refusal(url: string, status: number, body: string): FarhandError {
  if (status === 502 || status === 504) return unreachable(url, `a proxy answered ${status}`, true);
  const said = { ...errorIn(body), status };
  const { message } = said;
  if (status === 503) {
    if (!message) return unreachable(url, "it is unavailable", true);
    const text = `The brain at ${url} is unavailable. ${message}\nIt goes on by itself once that is over.`;
    return new Unreachable(text, true, message);
  }
  if (status === 401) {
    const remedy = `Set FARHAND_TOKEN, or run \`farhand login ${url}\`.`;
    return new FarhandError(`The brain at ${url} refused the token, or got none.`, remedy, said);
  }
  const cause = message ?? `${url} answered with status ${status}, and not as a Farhand brain does.`;
  return new FarhandError(cause, undefined, said);
}

function errorIn(body: string): Refusal {
  try {
    const { error } = JSON.parse(body);
    return typeof error.message === "string" ? error : {};
  } catch {
    // Something other than a brain has answered.
    return {};
  }
}

export function parseAnswer<Answer>(url: string, text: string): Answer {
  try {
    return JSON.parse(text);
  } catch {
    throw new FarhandError(`${url} didn't answer as a Farhand brain does.`, "Check the URL with `farhand config`.");
  }
}
