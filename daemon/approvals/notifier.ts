/** Desktop notifications of approvals. Best effort: one that can't be shown is dropped, and none is waited for. */

import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { needsInWords } from "../../common/needs.ts";
import { withCutSaid } from "../../common/summary.ts";
import { exactLine } from "../../common/visible.ts";
import { contains, realPath } from "../policy/real-path.ts";
import type { Approval } from "./records.ts";

const TITLE = "Farhand needs your approval";
const QUIET_MS = 30_000;
const TIMEOUT_MS = 15_000;

const APPLESCRIPT = ["on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run"];
const POWERSHELL = [
  "Add-Type -AssemblyName System.Windows.Forms, System.Drawing",
  "$icon = New-Object System.Windows.Forms.NotifyIcon",
  "$icon.Icon = [System.Drawing.SystemIcons]::Information",
  "$icon.Visible = $true",
  "$icon.ShowBalloonTip(10000, $env:FARHAND_TITLE, $env:FARHAND_TEXT, 'Info')",
  "Start-Sleep 10",
  "$icon.Dispose()",
].join("; ");

/** The text holds a job's words, so it travels as data and is never part of a script or read as markup. */
export function notificationCommand(platform: NodeJS.Platform, text: string) {
  if (platform === "darwin") {
    return { program: "osascript", args: [...APPLESCRIPT.flatMap((line) => ["-e", line]), TITLE, text], env: {} };
  }
  if (platform === "win32") {
    const args = ["-NoProfile", "-NonInteractive", "-Command", POWERSHELL];
    return { program: "powershell.exe", args, env: { FARHAND_TITLE: TITLE, FARHAND_TEXT: text } };
  }
  // notify-send reads backslash escapes, and the desktop then reads markup.
  const plain = text.replaceAll("\\", "\\\\").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  return { program: "notify-send", args: ["--app-name=Farhand", "--", TITLE, plain], env: {} };
}

/** Shows at most one notification in half a minute. Approvals that come meanwhile share the next. */
export class Notifier {
  readonly #workspaces: () => string[];
  #open: Approval[] = [];
  #owed = false;
  #quiet = false;

  constructor(workspaces: () => string[]) {
    this.#workspaces = workspaces;
  }

  update(open: Approval[], hasNews: boolean): void {
    this.#open = open;
    this.#owed = open.length > 0 && (this.#owed || hasNews);
    this.#showIfOwed();
  }

  #showIfOwed(): void {
    const newest = this.#open.at(-1);
    if (!this.#owed || this.#quiet || !newest) return;
    this.#owed = false;
    this.#quiet = true;
    setTimeout(() => {
      this.#quiet = false;
      this.#showIfOwed();
    }, QUIET_MS).unref();
    const more = this.#open.length > 1 ? ` (and ${this.#open.length - 1} more)` : "";
    const asking = `A job asks to ${needsInWords(newest.needs)}${more}. Run farhand-daemon approvals.`;
    this.#show(`${exactLine(asking)}\n${exactLine(withCutSaid(newest.summary))}`);
  }

  #show(text: string): void {
    const { program, args, env } = notificationCommand(process.platform, text);
    try {
      const path = this.#find(program);
      if (!path) return;
      spawn(path, args, { env: { ...process.env, ...env }, stdio: "ignore", timeout: TIMEOUT_MS, windowsHide: true })
        .on("error", () => {})
        .unref();
    } catch {
      // The approval still shows in the log and at the brain.
    }
  }

  /** PATH may lead into a workspace, as it does under `npm start`, where a job could leave a program of that name. */
  #find(program: string): string | undefined {
    const workspaces = this.#workspaces().map(realPath);
    const isInWorkspace = (path: string) => workspaces.some((root) => contains(root, path));
    return (process.env.PATH ?? "")
      .split(delimiter)
      .filter((folder) => isAbsolute(folder) && existsSync(join(folder, program)))
      .filter((folder) => ![folder, realPath(folder), realPath(join(folder, program))].some(isInWorkspace))
      .map((folder) => join(folder, program))[0];
  }
}
