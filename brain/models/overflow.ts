/** Recognises the many ways of saying that a request is too long. */
import { ModelFailure } from "./model.ts";

const SUBJECT = String.raw`\b(?:input|prompt|request|messages?|conversation|payload|history|tokens?)s?\b`;
const TOO_LONG = new RegExp(
  [
    "context[_ ]?(?:length|size|window|limit)",
    `${SUBJECT}.{0,40}too (?:long|large|big)`,
    String.raw`${SUBJECT}.{0,60}\b(?:exceed|longer than|greater than|must be <=).{0,60}(?:length|tokens?|size|limit|maximum|\d{4})`,
    "exceed.{0,40}(?:token limit|(?:input|prompt|sequence|model) length|max_model_len)",
    "maximum (?:prompt|input|sequence) length|reduce the length|too many (?:input )?tokens|range of input length",
    "(?:输入|上下文|长度|prompt).{0,20}(?:超长|过长|超过|超出)",
  ].join("|"),
  "i",
);
const STATED_LIMIT =
  /(?:maximum (?:\w+ ){1,2}length (?:is|of)|context size \(|tokens > |tokens allowed \(|\(TPM\): Limit|max size:) ?(\d[\d,]{3,})/i;

export const saysTooLong = (text: string) => TOO_LONG.test(text);

/** The number of tokens that the model takes, where the error names it. */
export const statedLimit = (text: string) => Number(STATED_LIMIT.exec(text)?.[1]?.replaceAll(",", "")) || undefined;

export const RAISE_CONTEXT =
  "Give the model a larger context, then restart Farhand. Ollama takes OLLAMA_CONTEXT_LENGTH=64000, and llama-server takes --ctx-size.";

/** A request that was too long for its model. */
export class Overflow extends ModelFailure {
  constructor(
    message: string,
    /** How many tokens the model takes, if that is known. */
    readonly limit: number | undefined,
  ) {
    super(message, "overflow");
  }
}
