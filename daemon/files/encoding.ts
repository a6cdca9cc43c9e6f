/** Decodes and encodes text files. A file is edited as UTF-8, and saved so that unchanged text keeps its bytes. */
import { isUtf8 } from "node:buffer";
import { Problem } from "../../common/problem.ts";
import { hasBom } from "./text.ts";

const SNIFF_BYTES = 8192;
/** The characters that Windows-1252 has at 0x80 to 0x9f, where Latin-1 has unused control characters. */
const WINDOWS_ROW = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";
const UTF8_SEQUENCE = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}/;

export interface SavedText {
  /** With its byte order mark, if it has one. */
  utf8: Buffer;
  /** The file isn't valid UTF-8 and has no byte order mark, so it may be in any encoding. */
  isUnknown?: boolean;
  encode(utf8: Buffer): Buffer;
}

const runsBeyondAscii = (utf8: Buffer) => utf8.toString("latin1").match(/[\x80-\xff]+/g) ?? [];

/**
 * In an unknown encoding, the bytes for a non-ASCII character can't be known. So new text may contain non-ASCII
 * characters only in runs that the replaced text also had.
 */
export function requireWritable(saved: SavedText, replaced: Buffer, added: Buffer, path: string): void {
  if (!saved.isUnknown) return;
  const kept = new Set(runsBeyondAscii(replaced));
  const fresh = runsBeyondAscii(added).find((run) => !kept.has(run));
  if (fresh === undefined) return;
  const text = JSON.stringify(Buffer.from(fresh, "latin1").toString().slice(0, 20));
  throw new Problem(
    `${path} isn't UTF-8, and its encoding is unknown, so ${text} can't be written to it. Nothing was changed.`,
    "Add only ASCII, or find out the encoding and make the change with a command, such as iconv there and back.",
  );
}

/** Undefined if the file is binary. */
export function readAsSaved(bytes: Buffer): SavedText | undefined {
  const mark = bytes.toString("hex", 0, 2);
  if (mark === "fffe" || mark === "feff") return asUtf16(bytes, mark === "feff");
  if (bytes.subarray(0, SNIFF_BYTES).includes(0)) return undefined;
  if (isUtf8(bytes) || hasBom(bytes)) return { utf8: bytes, encode: (utf8) => utf8 };
  const oneToAByte = bytes.toString("latin1");
  // It may be UTF-8 with a few stray bytes, so it is shown as that.
  if (UTF8_SEQUENCE.test(oneToAByte)) return { utf8: bytes, isUnknown: true, encode: (utf8) => utf8 };
  return {
    isUnknown: true,
    utf8: Buffer.from(oneToAByte.replace(/[\x80-\x9f]/g, (byte) => WINDOWS_ROW.charAt(byte.charCodeAt(0) - 0x80))),
    encode: (utf8) => Buffer.from(utf8.toString().replace(/[^\xa0-\xff\p{ASCII}]/gu, toWindowsByte), "latin1"),
  };
}

function asUtf16(bytes: Buffer, isBigEndian: boolean): SavedText | undefined {
  if (bytes.length % 2 !== 0) return undefined;
  const ordered = (units: Buffer) => (isBigEndian ? Buffer.from(units).swap16() : units);
  const text = ordered(bytes).toString("utf16le");
  // A lone surrogate wouldn't survive a round trip through UTF-8.
  if (text.includes("\0") || /\p{Surrogate}/u.test(text)) return undefined;
  return { utf8: Buffer.from(text), encode: (utf8) => ordered(Buffer.from(utf8.toString(), "utf16le")) };
}

const toWindowsByte = (character: string) => String.fromCharCode(0x80 + WINDOWS_ROW.indexOf(character));
