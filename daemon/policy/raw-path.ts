/**
 * A name on Linux is bytes, which needn't be UTF-8. In such a name, each byte over 127 is kept as a lone surrogate
 * from U+DC80 to U+DCFF, which no valid name has. The path can then be handled as a string.
 */
import { isUtf8 } from "node:buffer";

const RAW_BYTE = /[\udc80-\udcff]/u;
const FIRST_SURROGATE = 0xdc00;

export const hasRawBytes = (path: string) => RAW_BYTE.test(path);

/** The path as the functions of `node:fs` must be given it. */
export function onDisk(path: string): string | Buffer {
  if (!hasRawBytes(path)) return path;
  const bytesOf = (character: string) =>
    hasRawBytes(character) ? Buffer.of(character.charCodeAt(0) - FIRST_SURROGATE) : Buffer.from(character);
  return Buffer.concat([...path].map(bytesOf));
}

/** Takes a name or a path that was read as "latin1". */
export function fromLatin1(path: string): string {
  return path.replace(/[^/]*[\x80-\xff][^/]*/g, (name) => {
    const bytes = Buffer.from(name, "latin1");
    if (isUtf8(bytes)) return bytes.toString();
    return name.replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(FIRST_SURROGATE + byte.charCodeAt(0)));
  });
}
