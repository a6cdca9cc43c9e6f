/** How a bash that was started ahead of time is told what to run: by a script on a pipe, never by arguments. */
import { capThreads, FIRST_TO_GO } from "./bounded-start.ts";
import type { ShellOptions } from "./shell.ts";

export interface Order {
  line: string;
  cwd: string;
  env: Record<string, string>;
  threadCap?: ShellOptions["threadCap"];
}

/** Acts only on a whole script, as the keeper may die in the middle of sending one. */
export function obeyScriptOn(descriptor: number, thenClose: number[] = []): string {
  const closing = [descriptor === 0 ? "</dev/null" : `${descriptor}<&-`, ...thenClose.map((other) => `${other}>&-`)];
  return `${FIRST_TO_GO}; read -r _s <&${descriptor} && read -r -N "$_s" _s <&${descriptor} || exit 125; exec ${closing.join(" ")}; eval "$_s"`;
}

/** Runs the line in the waiting shell itself. */
export function evalScript(order: Order): string {
  return script(order, `eval -- ${quote(order.line)}`);
}

/** Replaces the waiting shell, so that the process shows its environment to whoever looks for the job's tree. */
export function execScript(options: ShellOptions): string {
  return script(options, `exec ${[options.file, ...options.args].map(quote).join(" ")}`);
}

/** All on one line, so that the shell's messages number the command's lines as its author would. */
function script({ cwd, env, threadCap }: Omit<Order, "line">, action: string): string {
  const assignments = Object.entries(env).map(([name, value]) => quote(`${name}=${value}`));
  const bound = threadCap ? `${capThreads(threadCap)}; ` : "";
  const text = `unset _s; ${bound}cd -- ${quote(cwd)} || exit 126; unset OLDPWD; SECONDS=0; export -- ${assignments.join(" ")}; ${action}`;
  return `${Buffer.byteLength(text)}\n${text}`;
}

/** Pure ASCII, so that it means the same in every locale. */
function quote(text: string): string {
  const bytes = Buffer.from(text).toString("latin1");
  return `$'${bytes.replace(/[^ -~]|['\\]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`)}'`;
}
