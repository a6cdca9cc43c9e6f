/**
 * A Worker's request to a remote server, with the server's token or the owner's sign-in. Tokens are removed from the
 * answer.
 */
import { messageOf } from "../../../common/problem.ts";
import type { Store } from "../../store/store.ts";
import type { Answer } from "../results/answers.ts";
import { mcpAnswer, UNSURE } from "../results/mcp-answers.ts";
import type { McpRequest } from "../results/reader.ts";
import { freshTokens } from "./refresh.ts";
import { type Outcome, requestRemote } from "./remote-request.ts";
import type { RemoteServer } from "./remote-server.ts";
import type { Challenge, Tokens } from "./sign-in-state.ts";

const MAX_CAUSE_LENGTH = 1000;

/** With `challenge`, the owner must be asked to sign in. */
export type RemoteAnswer = Answer & { challenge?: Challenge };

export async function callRemote(
  store: Store,
  server: RemoteServer,
  request: McpRequest,
  signal: AbortSignal,
): Promise<RemoteAnswer> {
  const { name, url, token, extra } = server;
  const secrets = [token, ...(extra?.secrets ?? [])];
  const scrubbed = (text: string) =>
    secrets.reduce((rest: string, secret) => (secret ? rest.replaceAll(secret, "[hidden]") : rest), text);
  const failed = (error: unknown, isUnsure: boolean) => ({
    text: `${name} failed: ${scrubbed(messageOf(error)).slice(0, MAX_CAUSE_LENGTH)}${isUnsure ? `\n${UNSURE}` : ""}`,
    isError: true,
  });
  function send(tokens: Tokens | undefined): Promise<Outcome> {
    secrets.push(tokens?.access, tokens?.refresh);
    const bearer = token ?? tokens?.access;
    return requestRemote(
      url,
      { ...extra?.headers, ...(bearer && { authorization: `Bearer ${bearer}` }) },
      request,
      signal,
    );
  }

  let outcome: Outcome;
  try {
    const tokens = token ? undefined : await freshTokens(store, server, signal);
    outcome = await send(tokens);
    if (tokens && outcome.kind === "refused" && !outcome.challenge.lacksScope) {
      const renewed = await freshTokens(store, server, signal, tokens.access);
      if (renewed && outcome.wasCalled) {
        const text = `${name} refused the call, because its token was out of date. There is a new token now, and the call wasn't repeated.`;
        return { text, isError: true };
      }
      if (renewed) outcome = await send(renewed);
    }
  } catch (error) {
    return failed(error, false);
  }

  if (outcome.kind === "failed") return failed(outcome.error, outcome.wasCalled);
  if (outcome.kind === "refused") return refusal(server, outcome.challenge);
  try {
    // Strings are scrubbed before any is cut, which could leave the start of a token. Keys are scrubbed afterwards.
    const result: unknown = JSON.parse(JSON.stringify(outcome.result), (_key, value: unknown) =>
      typeof value === "string" ? scrubbed(value) : value,
    );
    const answer = mcpAnswer(name, request, result);
    const value: unknown = answer.value && JSON.parse(scrubbed(JSON.stringify(answer.value)));
    return { ...answer, text: scrubbed(answer.text), value };
  } catch (error) {
    return failed(error, request.method === "tools/call");
  }
}

function refusal({ name, token, extra }: RemoteServer, challenge: Challenge): RemoteAnswer {
  if (extra?.secrets.length)
    return { text: `${name} refused its key. The owner must add its plugin again, with a new one.`, isError: true };
  if (token) return { text: `${name} refused its token. The owner must check its token_env.`, isError: true };
  const text =
    `${name} refused the request: it needs ${challenge.lacksScope ? "a sign-in that allows more" : "a sign-in"}. ` +
    `The owner has been told to run \`farhand mcp login ${name}\`, which only they can do. ` +
    "Go on without it, or report a question and try again after their answer.";
  return { text, isError: true, challenge };
}
