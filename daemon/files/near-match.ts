/** Handles an edit whose old text looks like the file's but doesn't match it exactly. */
import { fold } from "./look-alikes.ts";
import { sharedStart } from "./text.ts";

/**
 * Finds the one place that looks like `oldText`, and narrows the edit to where the old and new text differ. The file
 * then keeps its own characters everywhere else. Undefined if the edit would rewrite a character that the model got
 * wrong.
 */
export function nearMatch(content: string, oldText: string, newText: string) {
  const [file, old] = [fold(content), fold(oldText)];
  const at = file.text.indexOf(old.text);
  if (!old.text.trim() || at === -1 || file.text.includes(old.text, at + 1)) return undefined;
  if (file.starts[at] === -1 || file.ends[at + old.text.length] === -1) return undefined;

  const [olds, news] = [characters(oldText), characters(newText)];
  const head = sharedStart(olds, news);
  const tail = sharedStart(olds.slice(head).reverse(), news.slice(head).reverse());
  const [removed = "", text = ""] = [olds, news].map((all) => all.slice(head, all.length - tail).join(""));
  const from = olds.slice(0, head).join("").length;
  const inFile = (side: "starts" | "ends", position: number) => {
    const found = old[side].indexOf(position);
    return found === -1 ? -1 : (file[side][at + found] ?? -1);
  };
  // An addition goes right after the character before it, ahead of any blanks that end the line.
  const start = inFile(removed || from === 0 ? "starts" : "ends", from);
  const end = removed ? inFile("ends", from + removed.length) : start;
  if (start === -1 || end === -1 || removed === text) return undefined;
  const replaced = content.slice(start, end);
  if (text && replaced !== removed) return undefined;
  return { before: content.slice(0, start), replaced, text, matchedAt: file.starts[at] };
}

/** Splits a text into characters, each with its combining accents. */
const characters = (text: string): string[] => text.match(/.\p{M}*/gsu) ?? [];
