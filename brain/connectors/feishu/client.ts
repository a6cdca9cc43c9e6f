/** Turns Feishu's answers into results, refusals and temporary failures. */
import { z } from "zod";
import { Refusal } from "../../threads/delivery.ts";

const THROTTLED = [230020, 99991400];

const Answer = z.object({ code: z.number().optional(), msg: z.string().optional() });
const Thrown = z.object({ response: z.object({ status: z.number(), data: z.unknown() }) });

/** A failure may come under HTTP 200, and then the SDK doesn't throw. */
export async function ask<Result>(asking: Promise<Result>): Promise<Result> {
  const result = await asking.catch((error) => {
    const { response } = Thrown.safeParse(error).data ?? {};
    if (response) requireSuccess(response.data, response.status);
    throw error;
  });
  requireSuccess(result, 200);
  return result;
}

function requireSuccess(body: unknown, status: number): void {
  const { code = 0, msg = "" } = Answer.safeParse(body).data ?? {};
  const cause = `Feishu answered ${code || status}: ${msg}`;
  if (status === 429 || THROTTLED.includes(code)) throw new Refusal(cause, 5000);
  // These codes concern the message, the chat or the app's permissions, so they are final. Others, such as a stale
  // token, may be temporary.
  if (status < 500 && (Math.floor(code / 10_000) === 23 || code === 99991672) && code !== 230049)
    throw new Refusal(cause);
  if (code !== 0) throw new Error(cause);
}
