import { watchFile } from "node:fs";
import { Problem } from "../../common/problem.ts";
import { visibleLine } from "../../common/visible.ts";
import { statePaths } from "../jobs/state-folder.ts";
import { lastLogLines } from "../service/log-file.ts";

const FOLLOW_MS = 250;

export function logs(options: { lines: string; follow?: boolean; keeper?: boolean }): void {
  const count = Number(options.lines);
  if (!Number.isInteger(count) || count < 1) throw new Problem("--lines must be a whole number from 1 up.");
  const path = options.keeper ? statePaths().keeperLog : statePaths().log;
  const print = (lines: string[]) => lines.map((line) => console.log(visibleLine(line)));

  let last = lastLogLines(path, count);
  if (last.length === 0)
    console.error(`Nothing is logged in ${path}. A daemon in the foreground logs to its terminal.`);
  print(last);
  if (!options.follow) return;
  watchFile(path, { interval: FOLLOW_MS }, () => {
    // Each line starts with its time, so the last line printed marks where to resume, even after a rotation.
    const all = lastLogLines(path, Number.POSITIVE_INFINITY);
    print(all.slice(all.lastIndexOf(last.at(-1) ?? "") + 1));
    last = all.slice(-1);
  });
}
