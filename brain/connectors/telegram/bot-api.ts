/** Calls to Telegram's Bot API. The token is part of every address, so no error here may quote an address. */
import { z } from "zod";
import { messageOf } from "../../../common/problem.ts";
import { Refusal } from "../../threads/delivery.ts";
import { TIMEOUT_MS } from "../connector.ts";

const TOKEN = /^\d+:[\w-]+$/;

const Answer = z.object({
  ok: z.boolean(),
  result: z.unknown().optional(),
  description: z.string().default(""),
  parameters: z.object({ retry_after: z.number().optional() }).optional(),
});

/** Telegram won't take the request as it is written, though it may take a plainer one. */
export class BadRequest extends Refusal {}

export interface BotApi {
  /** The number before the colon in the token. */
  botId: string;
  call(method: string, body?: object | FormData, signal?: AbortSignal): Promise<unknown>;
  download(fileId: string, signal: AbortSignal): Promise<AsyncIterable<Uint8Array> | Uint8Array[]>;
}

export function botApi(apiUrl: string, token: string): BotApi {
  async function request(url: string, init: RequestInit): Promise<Response> {
    if (!TOKEN.test(token))
      throw new Error("That is no bot's token. Copy all of what @BotFather gave, as in 1234:AbC.");
    return fetch(url, { ...init, redirect: "error" }).catch((error: unknown) => {
      const cause = messageOf(error instanceof TypeError && error.cause ? error.cause : error);
      throw new Error(`Can't reach Telegram: ${cause.replaceAll(token, "TOKEN")}`);
    });
  }

  async function call(method: string, body: object = {}, signal = AbortSignal.timeout(TIMEOUT_MS)): Promise<unknown> {
    const content =
      body instanceof FormData
        ? { body }
        : { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
    const response = await request(`${apiUrl}/bot${token}/${method}`, { method: "POST", ...content, signal });
    const { data: answer } = Answer.safeParse(await response.json().catch(() => undefined));
    if (!answer) throw new Error(`Telegram answered ${response.status}, with no result.`);
    if (!answer.ok) throw failureOf(response.status, answer);
    return answer.result;
  }

  async function download(fileId: string, signal: AbortSignal) {
    const file = z.object({ file_path: z.string() }).parse(await call("getFile", { file_id: fileId }, signal));
    const path = file.file_path.split("/").map(encodeURIComponent).join("/");
    const response = await request(`${apiUrl}/file/bot${token}/${path}`, { signal });
    if (response.ok) return response.body ?? [];
    await response.body?.cancel();
    throw new Error(`Telegram answered ${response.status}.`);
  }

  return { botId: token.split(":")[0] ?? "", call, download };
}

function failureOf(status: number, { description, parameters }: z.infer<typeof Answer>): Error {
  const said = `Telegram answered ${status}${description && `: ${description}`}.`;
  switch (status) {
    case 400:
      return new BadRequest(said);
    case 401:
    case 404:
      return new Error("Telegram refused the bot's token. Get a new one from @BotFather.");
    case 403:
      return new Refusal(said);
    case 409:
      return new Error(`${said} Another program takes this bot's messages. Stop it, or give Farhand a bot of its own.`);
    case 429:
      return new Refusal("Telegram's rate limit is reached.", (parameters?.retry_after ?? 1) * 1000);
    default:
      return new Error(said);
  }
}
