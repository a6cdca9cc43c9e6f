/**
 * A daemon that came from the brain keeps each release in a folder of its own. The launcher is a small script that runs
 * the current one. The service and the `farhand-daemon` command both go through it, so an upgrade swaps only that file.
 */
import { chmodSync, existsSync, lstatSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { messageOf } from "../../common/problem.ts";
import { shellWord } from "../../common/shell-word.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { realPath } from "../policy/real-path.ts";

export const launcherOf = (paths: StatePaths) => join(paths.folder, "farhand-daemon.cjs");
export const releasesOf = (paths: StatePaths) => join(paths.folder, "releases");

/** `release` is the name of its folder. */
export function writeLauncher(paths: StatePaths, release: string, path = launcherOf(paths)): void {
  const lines = [
    "#!/usr/bin/env node",
    `process.env.FARHAND_HOME ||= ${JSON.stringify(paths.home)};`,
    `require("./releases/${release}/dist/daemon/farhand-daemon.js");`,
  ];
  writePrivateFile(path, `${lines.join("\n")}\n`);
  chmodSync(path, 0o700);
}

export const launcherRuns = (paths: StatePaths, release: string) =>
  existsSync(launcherOf(paths)) && readFileSync(launcherOf(paths), "utf8").includes(`/releases/${release}/`);

/** Makes `farhand-daemon` a command, and says how to run it. It replaces no other program and edits no shell's files. */
export function addCommand(paths: StatePaths): string {
  const launcher = launcherOf(paths);
  const isWindows = process.platform === "win32";
  // Node's installer for Windows puts this folder on the PATH.
  const folder = isWindows ? join(process.env.APPDATA ?? homedir(), "npm") : join(homedir(), ".local", "bin");
  const command = join(folder, isWindows ? "farhand-daemon.cmd" : "farhand-daemon");
  const inFull = `Run this daemon's commands as: node ${isWindows ? `"${launcher}"` : shellWord(launcher)}`;
  try {
    mkdirSync(dirname(command), { recursive: true });
    if (lstatSync(command, { throwIfNoEntry: false })) {
      const isOurs = isWindows
        ? readFileSync(command, "utf8") === batchFile(launcher)
        : realPath(command) === realPath(launcher);
      if (!isOurs) return `${command} is another program, and was left as it is. ${inFull}`;
    } else if (isWindows) writeFileSync(command, batchFile(launcher));
    else symlinkSync(launcher, command);
  } catch (error) {
    return `Can't make ${command}: ${messageOf(error)}. ${inFull}`;
  }
  const isOnPath = (process.env.PATH ?? "").split(delimiter).some((entry) => resolve(entry) === folder);
  return `The command is ${command}.${isOnPath ? "" : ` Add ${folder} to your PATH to run it as \`farhand-daemon\`.`}`;
}

/**
 * cmd.exe doesn't read batch files as UTF-8, so the user's profile path, which may not be ASCII, comes from a variable.
 */
function batchFile(launcher: string): string {
  const profile = `${homedir()}\\`;
  const escaped = (text: string) => text.replaceAll("%", "%%");
  const path = launcher.startsWith(profile)
    ? `%USERPROFILE%\\${escaped(launcher.slice(profile.length))}`
    : escaped(launcher);
  return `@node "${path}" %*\r\n`;
}
