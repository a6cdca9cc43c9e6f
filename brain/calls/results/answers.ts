import { Rejection } from "../../store/rejection.ts";
import type { Tx } from "../../store/store.ts";
import type { Row } from "../../store/tables.ts";
import { logResult } from "../turn-results.ts";
import { imageTypeOf, keepFile } from "./files.ts";

/** A tool's result before it is logged. */
export interface Answer {
  text: string;
  isError?: boolean | undefined;
  image?: Buffer | undefined;
}

type Call = Pick<Row<"awaitedJobs">, "taskId" | "replySeq" | "callIndex">;

/** Settles a pending call with what `make` gives, or with its refusal. The Worker wakes with its turn's last answer. */
export async function logAnswer(tx: Tx, { taskId, replySeq, callIndex }: Call, make: () => Promise<Answer>) {
  const result = await make()
    .then(async ({ text, isError = false, image }) => {
      const type = image && imageTypeOf(image);
      if (image && !type) throw new Rejection("invalid", `${text}\nThat is no PNG, JPEG, GIF or WebP image.`.trim());
      const shown = image && type ? { file: await keepFile(tx, taskId, image, null), type } : undefined;
      return { text: text || "The image follows.", isError, image: shown };
    })
    .catch((error) => {
      if (error instanceof Rejection) return { text: error.message, isError: true };
      throw error;
    });
  const call = { reply: replySeq, index: callIndex };
  await logResult(tx, { taskId, replySeq }, { kind: "result", call, ...result });
}
