/**
 * Quotes text from a machine's disk for a model, so that it can't be mistaken for a system message or for two names.
 */
import { exactLine } from "../../common/visible.ts";

export const quotedText = (text: string) => exactLine(JSON.stringify(text));

/** A name in a list. It is quoted unless it is plain. */
export const listedName = (name: string) =>
  /^[\p{L}\p{N}_./@+~=#-]+$/u.test(name) ? exactLine(name) : quotedText(name);

export const listedNames = (names: string[]) => names.map(listedName).join(", ");
