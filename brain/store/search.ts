import { type Expression, type SqlBool, sql } from "kysely";

const MAX_WORDS = 12;
const SNIPPET_REACH = 100;

/** Whether each word occurs somewhere in the columns, as plain text. SQLite ignores the case of ASCII letters only. */
export function containsAll(columns: string[], words: string[]): Expression<SqlBool> {
  const text = sql`lower(${sql.join(
    columns.map((column) => sql`coalesce(${sql.ref(column)}, '')`),
    sql` || ' ' || `,
  )})`;
  const holds = (word: string) => sql`${text} like lower(${`%${word.replace(/[!%_]/g, "!$&")}%`}) escape '!'`;
  const conditions = words.slice(0, MAX_WORDS).map((word) => sql`(${holds(word)} or ${holds(word.toLowerCase())})`);
  return sql<SqlBool>`(${sql.join([sql`true`, ...conditions], sql` and `)})`;
}

/** The part of a text around the query's first word, on one line, and where that part starts. */
export function snippetOf(text: string, query: string): { offset: number; snippet: string } {
  const [word = ""] = query.trim().toLowerCase().split(/\s+/);
  const offset = Math.max(0, text.toLowerCase().indexOf(word) - SNIPPET_REACH);
  const end = offset + 3 * SNIPPET_REACH;
  return {
    offset,
    snippet: `${offset > 0 ? "…" : ""}${text.slice(offset, end).replace(/\s+/g, " ")}${end < text.length ? "…" : ""}`,
  };
}
