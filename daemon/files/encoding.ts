/** Files as people save them. Each is worked on as UTF-8, and goes back so that what wasn't changed has the same bytes. */
import { isUtf8 } from "node:buffer";
import { Problem } from "../../common/problem.ts";
import { hasBom } from "./text.ts";

const SNIFF_BYTES = 8192;
/** What Windows has at 0x80 to 0x9f, where Latin-1 has control characters that no text uses. */
const WINDOWS_ROW = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";
const UTF8_SEQUENCE = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}/;

export interface SavedText {
  /** With its byte order mark, if it has one. */
  utf8: Buffer;
  encode(utf8: Buffer): Buffer;
}

/** Nothing if the file is binary. */
export function readAsSaved(bytes: Buffer, path: string): SavedText | undefined {
  const mark = bytes.toString("hex", 0, 2);
  if (mark === "fffe" || mark === "feff") return asUtf16(bytes, mark === "feff");
  if (bytes.subarray(0, SNIFF_BYTES).includes(0)) return undefined;
  const oneToAByte = bytes.toString("latin1");
  // UTF-8 with a few stray bytes is still UTF-8, and those bytes are left alone.
  if (isUtf8(bytes) || hasBom(bytes) || UTF8_SEQUENCE.test(oneToAByte)) return { utf8: bytes, encode: (utf8) => utf8 };
  return {
    utf8: Buffer.from(oneToAByte.replace(/[\x80-\x9f]/g, (byte) => WINDOWS_ROW.charAt(byte.charCodeAt(0) - 0x80))),
    encode: (utf8) =>
      Buffer.from(
        utf8.toString().replace(/[^\xa0-\xff\p{ASCII}]/gu, (character) => toWindowsByte(character, path)),
        "latin1",
      ),
  };
}

function asUtf16(bytes: Buffer, isBigEndian: boolean): SavedText | undefined {
  if (bytes.length % 2 !== 0) return undefined;
  const ordered = (units: Buffer) => (isBigEndian ? Buffer.from(units).swap16() : units);
  const text = ordered(bytes).toString("utf16le");
  // Half a surrogate pair wouldn't survive the way through UTF-8.
  if (text.includes("\0") || /\p{Surrogate}/u.test(text)) return undefined;
  return { utf8: Buffer.from(text), encode: (utf8) => ordered(Buffer.from(utf8.toString(), "utf16le")) };
}

function toWindowsByte(character: string, path: string): string {
  const place = WINDOWS_ROW.indexOf(character);
  if (place >= 0) return String.fromCharCode(0x80 + place);
  throw new Problem(
    `${path} isn't UTF-8. Taken as Latin-1, it can't hold ${JSON.stringify(character)}, so nothing was changed.`,
    "Write that another way, or convert the file with iconv first.",
  );
}
