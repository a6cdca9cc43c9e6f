/** Displays a chat, either in a terminal with an input line or as plain, append-only output. */
import { clearScreenDown, createInterface, cursorTo, type Interface, moveCursor } from "node:readline";

export const PROMPT = "> ";
const MAX_HELD_TEXTS = 100;

/** All text must already be safe to show. */
export interface Screen {
  lines: Interface;
  prompt(): void;
  print(text: string): void;
  /** Shows the reply so far. An empty text withdraws it. */
  showPartial(text: string): void;
  /** Prints a whole reply, in place of the partial one. */
  printReply(text: string): void;
}

export function terminalScreen(): Screen {
  const { stdin, stdout } = process;
  const lines = createInterface({ input: stdin, output: stdout, prompt: PROMPT, terminal: true });
  let isOpen = true;

  // The partial reply is part of the prompt, so that readline redraws it together with the line being typed.
  function showPartial(text: string) {
    if (!isOpen) return;
    lines.setPrompt(text ? `\n${endThatFits(text, stdout)}\n\n${PROMPT}` : PROMPT);
    lines.prompt(true);
  }

  /** Prints above the line being typed, and leaves that as it was. */
  function print(text: string) {
    if (!isOpen) return console.log(text);
    const { rows } = lines.getCursorPos();
    moveCursor(stdout, 0, -rows);
    cursorTo(stdout, 0);
    clearScreenDown(stdout);
    // Before it redraws, readline moves up by the number of rows that it last drew, so leave that many blank.
    stdout.write(`${text}\n${"\n".repeat(rows)}`);
    lines.prompt(true);
  }

  stdin.prependListener("keypress", (_text, key?: { name?: string }) => {
    // While this flag is off, Node 20 puts pasted text at the end of the line, and not at the cursor.
    Object.assign(lines, { isCompletionEnabled: true });
    // An entered line stays on screen with its prompt, so first take the partial reply out of the prompt.
    if ((key?.name === "return" || key?.name === "enter") && lines.getPrompt() !== PROMPT) showPartial("");
  });
  lines
    .on("SIGINT", () => lines.close())
    .on("close", () => {
      isOpen = false;
    });
  return {
    lines,
    prompt: () => isOpen && lines.prompt(true),
    print,
    showPartial,
    printReply(text) {
      showPartial("");
      print(`\n${text}\n`);
    },
  };
}

/**
 * The end of `text` that fits on screen, since lines that scroll off can't be redrawn. Non-ASCII characters are counted
 * as two columns wide.
 */
function endThatFits(text: string, { rows, columns }: NodeJS.WriteStream): string {
  const [height, width] = [Math.max(1, (rows || 24) - 8), columns || 80];
  const characters = [...text.slice(-height * width).replaceAll("\t", "    ")];
  let [start, row, column] = [characters.length, 1, 0];
  for (; start > 0; start--) {
    const character = characters[start - 1] ?? "";
    column += character > "~" ? 2 : 1;
    if (character === "\n" || column >= width) [row, column] = [row + 1, 0];
    if (row > height) break;
  }
  return characters.slice(start).join("");
}

export function plainScreen(): Screen {
  const { stdin, stdout } = process;
  /** The part of a reply that has been written. Other text is held until that reply ends. */
  let written = "";
  const held: string[] = [];

  function endReply(rest = " [not sent]") {
    stdout.write(`${rest}\n\n`);
    written = "";
    for (const text of held.splice(0)) console.log(text);
  }

  function extendTo(text: string) {
    if (written && !text.startsWith(written)) endReply();
    if (text) stdout.write(written ? text.slice(written.length) : `\n${text}`);
    written = text;
  }

  return {
    lines: createInterface({ input: stdin, terminal: false }),
    prompt() {},
    print(text) {
      if (!written) console.log(text);
      else if (held.push(text) > MAX_HELD_TEXTS) endReply(" …");
    },
    showPartial: extendTo,
    printReply(text) {
      extendTo(text);
      endReply("");
    },
  };
}
