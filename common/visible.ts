const NAMED: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
const UNSEEN = /[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu;

const spell = (character: string) => NAMED[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Someone else's text as one line that can't move a terminal's cursor or hide part of itself. */
export function visibleLine(text: string): string {
  return text.replace(UNSEEN, spell);
}

/** The same for text that may keep its line breaks and tabs. */
export function visibleText(text: string): string {
  return text
    .replace(/\r\n/g, "\n")
    .replace(UNSEEN, (found) => (found === "\n" || found === "\t" ? found : spell(found)));
}

/** Characters that look like a space, or are invisible. */
const LOOKALIKES = /(?! )[\p{Cf}\p{Zs}\p{Default_Ignorable_Code_Point}]/gu;

/** Like `visibleLine`, but also escapes lookalikes. Used for approvals, where no two texts may look the same. */
export const exactLine = (line: string) =>
  visibleLine(line).replace(LOOKALIKES, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);
