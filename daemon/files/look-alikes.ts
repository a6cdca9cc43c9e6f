/** Reduces a text to how it looks, so that texts which a reader can't tell apart compare as equal. */

/** ASCII characters and their look-alikes. NFKD normalisation already covers spaces, ligatures and widths. */
const LOOK_ALIKES = {
  "'": "\u2018\u2019\u201a\u201b\u2032\u02bc",
  '"': "\u201c\u201d\u201e\u201f",
  "-": "\u2010\u2012\u2013\u2014\u2015\u2212",
  a: "\u0430",
  c: "\u0441",
  e: "\u0435",
  i: "\u0456",
  o: "\u043e\u03bf",
  p: "\u0440",
  x: "\u0445\u00d7",
  y: "\u0443",
};
const PLAIN = new Map(Object.entries(LOOK_ALIKES).flatMap(([plain, all]) => [...all].map((one) => [one, plain])));
const INVISIBLE = /[\p{Cf}\p{Default_Ignorable_Code_Point}\r]/gu;
/** Blanks at a line's end, or a character with its accents, or a run of ASCII that has no blank. */
const PIECE = /(?<![\t\r\p{Zs}])([\t\r\p{Zs}]+)(?=\n)|([!-~]+(?!\p{M}))|.\p{M}*/gsu;

export interface Folded {
  text: string;
  /**
   * Map each position in `text` to the original: where the character that starts there starts, and where the one that
   * ends there ends. A position inside a character maps to -1.
   */
  starts: Int32Array;
  ends: Int32Array;
}

/** Invisible characters and blanks at the ends of lines are dropped. With `dropsBlanks`, all spaces and tabs are. */
export function fold(original: string, { dropsBlanks = false } = {}): Folded {
  const known = new Map<string, string>();
  const lookOf = (piece: string) => {
    const look = [...piece.replace(INVISIBLE, "").normalize("NFKD")].map((one) => PLAIN.get(one) ?? one).join("");
    known.set(piece, dropsBlanks ? look.replace(/[ \t]/g, "") : look);
    return known.get(piece) ?? "";
  };
  const [starts, ends] = [[] as number[], [-1]];
  let text = "";
  for (const { 0: piece, 1: trailing, 2: ascii, index } of original.matchAll(PIECE)) {
    const look = trailing ? "" : (ascii ?? known.get(piece) ?? lookOf(piece));
    text += look;
    for (let at = 0; at < look.length; at++) {
      starts.push(ascii || at === 0 ? index + at : -1);
      ends.push(ascii ? index + at + 1 : at === look.length - 1 ? index + piece.length : -1);
    }
  }
  starts.push(original.length);
  return { text, starts: Int32Array.from(starts), ends: Int32Array.from(ends) };
}
