import { homedir } from "node:os";
import { join, resolve } from "node:path";

/** The folder for all state and configuration of both commands. */
export function farhandHome(env: NodeJS.ProcessEnv = process.env): string {
  if (env.FARHAND_HOME) return resolve(env.FARHAND_HOME);
  if (process.platform === "darwin") return join(homedir(), "Library", "Application Support", "farhand");
  if (process.platform === "win32") return join(env.LOCALAPPDATA || join(homedir(), "AppData", "Local"), "farhand");
  return join(env.XDG_DATA_HOME || join(homedir(), ".local", "share"), "farhand");
}
