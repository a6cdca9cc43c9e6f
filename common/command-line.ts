import { codeOf, messageOf, Problem } from "./problem.ts";
import { visibleLine, visibleText } from "./visible.ts";

export const EXIT_BROKEN_PIPE = 141;

/** Runs a command. Any failure ends as a message on standard error and exit code 1, with no stack trace. */
export async function runCommandLine(name: string, command: () => Promise<unknown>): Promise<void> {
  process.stdout.on("error", (error) => {
    // EPIPE means that the reader has closed the pipe, as `head` does.
    process.exit(codeOf(error) === "EPIPE" ? EXIT_BROKEN_PIPE : 1);
  });
  // A closed terminal or log pipe must not end a long-running command.
  process.stderr.on("error", () => {});
  try {
    await command();
  } catch (error) {
    const cause = error instanceof Problem ? error.message : `${name} failed: ${messageOf(error)}`;
    process.stderr.write(`${visibleText(cause)}\n`, () => process.exit(1));
  }
}

/** Help text for `addHelpText("after", ...)`. */
export function example(...lines: string[]): string {
  return `\nExample:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

interface Listing<Item> {
  json: boolean | undefined;
  /** What to say when there is nothing to list. */
  empty: string;
  columns: Record<string, (item: Item) => string>;
}

/** Prints `{items}` for scripts, or aligned columns for people. */
export function printListing<Item>(items: Item[], { json, empty, columns }: Listing<Item>): void {
  if (json || items.length === 0) {
    console.log(json ? JSON.stringify({ items }) : empty);
    return;
  }
  const cells = Object.values(columns);
  const rows = [Object.keys(columns), ...items.map((item) => cells.map((cell) => visibleLine(cell(item))))];
  const widths = cells.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  for (const row of rows)
    console.log(
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    );
}

/** Resolves at the first Ctrl-C or SIGTERM, or when a parent that holds an IPC channel goes away. */
export function untilAskedToStop(): Promise<void> {
  return new Promise((resolve) => {
    process.on("SIGINT", resolve).on("SIGTERM", resolve).on("disconnect", resolve);
    // The parent may have gone while this program was loading.
    if (process.connected === false) resolve();
  });
}
