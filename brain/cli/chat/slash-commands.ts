/** The commands that can be typed in a chat. Each runs the `farhand` command that it stands for. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import type { PluginView } from "../../../common/api/plugin-views.ts";
import { visibleText } from "../../../common/visible.ts";

const FARHAND = fileURLToPath(new URL("./farhand.js", import.meta.url));
const MAX_HELD_CHARACTERS = 64 * 1024;
/** Quotes keep the spaces in a path or a reason. */
const WORD = /(["'])(.*?)\1(?=\s|$)|\S+/g;

const COMMANDS = [
  { usage: "/tasks", args: ["tasks", "--limit", "10"], does: "List recent tasks." },
  { usage: "/diff [ID]", args: ["task", "diff"], does: "Show what a task has changed." },
  { usage: "/accept [ID]", args: ["task", "accept"], does: "Bring its changes into your checkout." },
  { usage: "/undo [ID]", args: ["task", "undo"], does: "Take them out again." },
  { usage: "/apply [ID]", args: ["task", "apply"], does: "Bring only the files." },
  { usage: "/resolve [ID]", args: ["task", "resolve"], does: "Have its Worker resolve a conflict." },
  { usage: "/discard [ID]", args: ["task", "discard"], does: "Give them up." },
  { usage: "/stop [ID]", args: ["task", "stop"], does: "Cancel a task." },
  { usage: "/approvals", args: ["approvals"], does: "Show in full what waits for your approval." },
  { usage: "/approve [ID]", args: ["approve"], does: "Allow it." },
  { usage: "/deny [ID]", args: ["deny"], does: "Refuse it." },
];

const HELP = [
  ...[...COMMANDS, { usage: "/help", does: "Show this list." }].map(({ usage, does }) => usage.padEnd(15) + does),
  "The start of an ID is enough, and none is needed when only one fits. Ctrl-D leaves.",
].join("\n");

/** Resolves to whether the command succeeded. Aborting ends the command, but not work that it started in the brain. */
type Run = (print: (text: string) => void, stop: AbortSignal) => Promise<boolean>;

/** Returns undefined if the line should be sent as a message, such as "/tmp is full" or a plugin's command. */
export async function slashCommand(line: string, plugins: () => Promise<PluginView[]>): Promise<Run | undefined> {
  const [name = "", ...words] = [...line.matchAll(WORD)].map(([word, , quoted]) => quoted ?? word);
  const known = COMMANDS.find(({ usage }) => usage.split(" ")[0] === name);
  if (known) return (print, stop) => runFarhand([...known.args, ...words], print, stop);
  if (name !== "/help" && (words.length > 0 || !/^\/\w*$/.test(name))) return undefined;
  const installed = (await plugins()).filter(({ state }) => state === "installed");
  const added = installed.flatMap(({ commands, skills }) => [...commands, ...skills].map((part) => `/${part.name}`));
  if (name !== "/help" && added.includes(name)) return undefined;
  const help = added.length > 0 ? `${HELP}\nFrom your plugins: ${added.join(" ")}` : HELP;
  return async (print) => {
    print(name === "/help" ? help : `There is no command ${name}. /help lists them.`);
    return name === "/help";
  };
}

async function runFarhand(args: string[], print: (text: string) => void, stop: AbortSignal): Promise<boolean> {
  const child = spawn(process.execPath, [FARHAND, ...args], { stdio: ["ignore", "pipe", "pipe"] });
  const end = () => child.kill();
  stop.addEventListener("abort", end);
  const [[code]] = await Promise.all([
    once(child, "close"),
    printLines(child.stdout, print),
    printLines(child.stderr, print),
  ]).finally(() => stop.removeEventListener("abort", end));
  return code === 0;
}

async function printLines(output: Readable, print: (text: string) => void): Promise<void> {
  let held = "";
  for await (const chunk of output.setEncoding("utf8")) {
    held += chunk;
    const end = held.lastIndexOf("\n") + 1 || (held.length > MAX_HELD_CHARACTERS ? held.length : 0);
    if (end > 0) print(visibleText(held.slice(0, end)).replace(/\n$/, ""));
    held = held.slice(end);
  }
  if (held) print(visibleText(held));
}
