import { Rejection } from "../../store/rejection.ts";
import type { Tx } from "../../store/store.ts";
import type { Row } from "../../store/tables.ts";
import { type Settlement, settleCall, waitingCall } from "../programs/inputs.ts";
import { logResult } from "../turn-results.ts";
import { imageTypeOf, keepFile } from "./files.ts";

/** A tool's result before it is logged. */
export interface Answer {
  text: string;
  isError?: boolean | undefined;
  image?: Buffer | undefined;
  /** What a program gets in place of the text. */
  value?: unknown;
}

type Call = Pick<Row<"awaitedJobs">, "taskId" | "replySeq" | "callIndex">;

/** Settles a pending call with what `make` gives, or with its refusal. The Worker wakes with its turn's last answer. */
export async function logAnswer(tx: Tx, pending: Call, make: () => Promise<Answer>) {
  const { taskId, replySeq, callIndex } = pending;
  const waiting = await waitingCall(tx, pending);
  if (waiting) return settleCall(tx, waiting, forProgram(await make().catch(refusalOf)));
  const result = await make()
    .then(async ({ text, isError = false, image }) => {
      const type = image && imageTypeOf(image);
      if (image && !type) throw new Rejection("invalid", `${text}\nThat is no PNG, JPEG, GIF or WebP image.`.trim());
      const shown = image && type ? { file: await keepFile(tx, taskId, image, null), type } : undefined;
      return { text: text || "The image follows.", isError, image: shown };
    })
    .catch(refusalOf);
  const call = { reply: replySeq, index: callIndex };
  await logResult(tx, { taskId, replySeq }, { kind: "result", call, ...result });
}

function refusalOf(error: unknown) {
  if (error instanceof Rejection) return { text: error.message, isError: true };
  throw error;
}

function forProgram({ text, isError, image, value }: Answer): Settlement {
  if (isError) return { error: text };
  if (image && !text) return { error: "The result is an image, which only a call outside a program can show you." };
  return { value: value ?? text };
}
