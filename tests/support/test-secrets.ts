import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { PROGRAMS } from "./programs.ts";

/** Runs `farhand-daemon secret set` on a computer, with the value on standard input. */
export async function setSecret({ env }, value, ...args) {
  const command = spawn(process.execPath, [PROGRAMS["farhand-daemon"], "secret", "set", ...args], { env });
  // It refuses bad options without reading its input.
  command.stdin.on("error", () => {}).end(value);
  const [stdout, stderr, [code]] = await Promise.all([
    text(command.stdout),
    text(command.stderr),
    once(command, "close"),
  ]);
  return { code, stdout, stderr };
}
