/** Edits to the text of a valid TOML document that leave the rest of it, comments included, as it was. */
import { parse, TomlError } from "smol-toml";

/** A table's header, a key with its whole value, or one line with neither. */
interface Statement {
  text: string;
  /** The dotted name of the table that it opens or belongs to. Empty at the top level. */
  table: string;
  key?: string;
  isHeader?: boolean;
}

type Value = string | boolean | string[];

const STRING = /"(?:[^"\\\n]|\\.)*"|'[^'\n]*'/.source;
/** One entry of a list with its comma and the comment beside it, or a comment on a line of its own. */
const LIST_LINE = new RegExp(`(${STRING})[ \\t]*,?[ \\t]*(#.*)?|#.*`, "g");
const LIST = new RegExp(`^([^=]*=\\s*\\[)((?:${STRING}|#.*$|[\\s,])*)\\]`, "m");
const SCALAR = new RegExp(`^([^=]*=\\s*)(?:${STRING}|\\w+)`);

export class TomlText {
  #statements: Statement[];
  readonly #newline: string;

  constructor(text: string) {
    this.#newline = text.includes("\r\n") ? "\r\n" : "\n";
    this.#statements = split(text.replaceAll("\r\n", "\n").replace(/\n$/, ""));
  }

  toString(): string {
    return this.#statements.map(({ text }) => `${text}\n`.replaceAll("\n", this.#newline)).join("");
  }

  /** `meaning` normalises a list's entries, so that two spellings of one entry count as the same. */
  set(table: string, key: string, value: Value, meaning = (entry: string) => entry): void {
    const found = this.#statements.find((statement) => statement.table === table && statement.key === key);
    if (!found) this.#insert({ table, key, text: `${key} = ${JSON.stringify(value).replaceAll('","', '", "')}` });
    else if (Array.isArray(value)) found.text = withEntries(found.text, value, meaning);
    else found.text = found.text.replace(SCALAR, (_old, opening: string) => opening + JSON.stringify(value));
  }

  /**
   * Also removes the comments between the table's keys. Comments after the last key belong to what follows, and stay.
   */
  removeTable(table: string): void {
    const first = this.#statements.findIndex((statement) => statement.table === table);
    if (first < 0) return;
    const start = this.#statements[first - 1]?.text === "" ? first - 1 : first;
    this.#statements.splice(start, this.#lastOf(table) - start + 1);
  }

  /** Adds the table if it is missing. Only needed before `set` where a part of the name holds a dot. */
  openTable(names: string[]): void {
    const table = names.join(".");
    if (this.#lastOf(table) >= 0) return;
    const header = names.map((name) => (/^[\w-]+$/.test(name) ? name : JSON.stringify(name))).join(".");
    this.#statements.push({ table: "", text: "" }, { table, text: `[${header}]`, isHeader: true });
  }

  #insert(statement: Statement): void {
    const { table } = statement;
    if (table) this.openTable(table.split("."));
    this.#statements.splice(this.#lastOf(table) + 1, 0, statement);
  }

  #lastOf(table: string): number {
    return this.#statements.findLastIndex((each) => each.table === table && (each.isHeader || each.key !== undefined));
  }
}

/** Splits the text into statements. A statement ends at the first line where the TOML parser accepts it. */
function split(text: string): Statement[] {
  const statements: Statement[] = [];
  let table = "";
  let pending = "";
  for (const line of text.split("\n")) {
    pending += line;
    const parsed = parseIfComplete(pending);
    if (!parsed) {
      pending += "\n";
      continue;
    }
    const isHeader = pending.trimStart().startsWith("[");
    if (isHeader) table = namesIn(parsed).join(".");
    statements.push({ text: pending, table, isHeader, key: isHeader ? undefined : Object.keys(parsed)[0] });
    pending = "";
  }
  return statements;
}

function parseIfComplete(text: string): object | undefined {
  try {
    return parse(text);
  } catch (error) {
    if (error instanceof TomlError) return undefined;
    throw error;
  }
}

function namesIn(nested: object): string[] {
  return Object.entries(nested).flatMap(([name, inner]) => [name, ...namesIn(inner)]);
}

function withEntries(statement: string, wanted: string[], meaning: (entry: string) => string): string {
  return statement.replace(LIST, (_list, opening: string, body: string) => {
    const written = new Map<string, string[]>();
    let lines: string[] = [];
    for (const [found, entry, comment] of body.matchAll(LIST_LINE)) {
      lines.push(entry ? `${entry}, ${comment ?? ""}`.trimEnd() : found);
      if (!entry) continue;
      written.set(meaning(String(parse(`entry = ${entry}`).entry)), lines);
      lines = [];
    }
    const listed = wanted.flatMap((entry) => written.get(entry) ?? `${JSON.stringify(entry)},`);
    return [opening, ...[...listed, ...lines].map((line) => `  ${line}`), "]"].join("\n");
  });
}
