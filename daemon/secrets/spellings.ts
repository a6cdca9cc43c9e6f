/** The ways in which programs write a value out, for the scrubber and the masker to look for. */

/** What each of the common URL encoders leaves alone, besides letters and digits. */
const URL_SAFE = ["-_.~", "-_.~/", "-_.*", "-_.~!*'()"];
/** A shorter piece of base64 turns up by chance. */
const MIN_BASE64_LENGTH = 4;

export const base64 = (text: string) => Buffer.from(text).toString("base64");

/** The value itself, as JSON, URL-encoded, and inside any longer base64. */
export function spellingsOf(value: string): string[] {
  return [...escapedSpellings(value), ...base64Spellings(value)];
}

export function escapedSpellings(value: string): string[] {
  return [value, ...jsonSpellings(value), ...urlSpellings(value)];
}

export function jsonSpellings(value: string): string[] {
  const json = JSON.stringify(value).slice(1, -1);
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const ascii = json.replace(/[^ -~]/g, escaped);
  // As JavaScript, Python, PHP and Go write it.
  return [json, ascii, ascii.replaceAll("/", "\\/"), json.replace(/[<>&]/g, escaped)];
}

function urlSpellings(value: string): string[] {
  const bytes = Buffer.from(value).toString("latin1");
  return URL_SAFE.map((safe) =>
    bytes.replace(/[^A-Za-z0-9]/g, (byte) =>
      safe.includes(byte) ? byte : `%${Buffer.from(byte, "latin1").toString("hex").toUpperCase()}`,
    ),
  )
    .flatMap((text) => [text, text.replaceAll("%20", "+")])
    .flatMap((text) => [text, text.replace(/%../g, (code) => code.toLowerCase())]);
}

/**
 * A value can start at any of three offsets in a base64 group. For each, returns the characters that depend only on the
 * value.
 */
function base64Spellings(value: string): string[] {
  const size = Buffer.byteLength(value);
  return [0, 1, 2]
    .map((before) =>
      base64(" ".repeat(before) + value).slice(Math.ceil((before * 4) / 3), Math.floor(((before + size) * 4) / 3)),
    )
    .filter((text) => text.length >= MIN_BASE64_LENGTH)
    .flatMap((text) => [text, text.replaceAll("+", "-").replaceAll("/", "_")]);
}
