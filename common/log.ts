import { isoTime } from "./iso-time.ts";
import { visibleLine } from "./visible.ts";

type Fields = Record<string, string | number | boolean | undefined>;

let sink = (line: string) => console.error(line);

function write(level: string, message: string, fields: Fields): void {
  const details = Object.entries(fields).flatMap(([key, value]) =>
    value === undefined ? [] : `${key}=${JSON.stringify(value)}`,
  );
  const line = [isoTime(), level, message.replaceAll("\n", " "), ...details].join(" ");
  sink(visibleLine(line));
}

export function logTo(elsewhere: (line: string) => void): void {
  sink = elsewhere;
}

/** One line for each entry, on standard error. Never pass it a command, a file's content or a key. */
export const log = {
  info: (message: string, fields: Fields = {}) => write("info ", message, fields),
  warn: (message: string, fields: Fields = {}) => write("warn ", message, fields),
  error: (message: string, fields: Fields = {}) => write("error", message, fields),
};
