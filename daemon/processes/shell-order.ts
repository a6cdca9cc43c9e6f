/** What a bash that was started ahead of time must run. It gets this as a script on a pipe, never as arguments. */
import { capThreads, FIRST_TO_GO } from "./bounded-start.ts";
import type { ShellOptions } from "./shell.ts";

export interface Order {
  line: string;
  cwd: string;
  env: Record<string, string>;
  threadCap?: ShellOptions["threadCap"];
}

/** Shell code that reads a script and runs it only if it is complete, since the keeper may die while sending it. */
export function obeyScriptOn(descriptor: number, thenClose: number[] = []): string {
  const closing = [descriptor === 0 ? "</dev/null" : `${descriptor}<&-`, ...thenClose.map((other) => `${other}>&-`)];
  return `${FIRST_TO_GO}; read -r _s <&${descriptor} && read -r -N "$_s" _s <&${descriptor} || exit 125; exec ${closing.join(" ")}; eval "$_s"`;
}

/** Runs the line in the waiting shell itself. */
export function evalScript(order: Order): string {
  return script(order, `eval -- ${quote(order.line)}`);
}

/** Execs a new process in place of the waiting shell, so that the job's tree id shows in its /proc environment. */
export function execScript(options: ShellOptions): string {
  return script(options, `exec ${[options.file, ...options.args].map(quote).join(" ")}`);
}

/** The setup and the command share one line, so that line numbers in the shell's errors match the command's own. */
function script({ cwd, env, threadCap }: Omit<Order, "line">, action: string): string {
  const assignments = Object.entries(env).map(([name, value]) => quote(`${name}=${value}`));
  const bound = threadCap ? `${capThreads(threadCap)}; ` : "";
  const text = `unset _s; ${bound}cd -- ${quote(cwd)} || exit 126; unset OLDPWD; SECONDS=0; export -- ${assignments.join(" ")}; ${action}`;
  return `${Buffer.byteLength(text)}\n${text}`;
}

/** Quotes a text in pure ASCII, so that it means the same in every locale. */
function quote(text: string): string {
  const bytes = Buffer.from(text).toString("latin1");
  return `$'${bytes.replace(/[^ -~]|['\\]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`)}'`;
}
