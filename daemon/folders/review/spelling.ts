/** Turns byte strings, which have one character for each byte, into readable text for a review. */
import { isUtf8 } from "node:buffer";
import { exactLine } from "../../../common/visible.ts";
import { asText, type Name } from "../file-names.ts";

const CHARACTER = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
const isText = (bytes: string) => isUtf8(Buffer.from(bytes, "latin1"));
const escaped = (bytes: string) => [...bytes].map((byte) => `\\x${byte.charCodeAt(0).toString(16)}`).join("");

/** A byte that isn't UTF-8 becomes an escape, so that two lines which differ never look the same. */
export const spellBytes = (bytes: string) =>
  isText(bytes) ? asText(bytes) : bytes.replace(CHARACTER, (some) => (isText(some) ? asText(some) : escaped(some)));

/** A name as a printable path. Different names always give different paths. */
export const spellPath = (name: Name) => exactLine(spellBytes(name.replaceAll("\\", "\\\\")));
