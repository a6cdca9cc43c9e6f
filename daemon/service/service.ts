import { execFile } from "node:child_process";
import { messageOf, Problem } from "../../common/problem.ts";
import { programPath } from "../processes/programs.ts";

const TOOL_TIMEOUT_MS = 45_000;

/** The system's own way to keep one daemon running for one user. Every step is safe to repeat, and none needs root. */
export interface Service {
  /** For people: "the systemd user unit farhand-daemon.service". */
  title: string;
  /** Where the definition is saved. */
  path: string;
  /** The definition holds only the command, so it has none of the owner's secrets. */
  definition(command: string[]): string;
  /** Saves and registers the definition. It takes effect at the next restart. */
  install(definition: string): Promise<void>;
  uninstall(): Promise<void>;
  /** Starts it if it is stopped. */
  restart(): Promise<void>;
  stop(): Promise<void>;
  /** Problems that would keep the service from starting or staying up by itself, each with its remedy. */
  flaws(): Promise<string[]>;
}

export interface ServiceSetting {
  /** Distinguishes this FARHAND_HOME's service from the account's others. Empty for the default home. */
  suffix: string;
  /** The daemon's own folder. */
  folder: string;
}

/** Runs one of the system's programs, and gives what it printed. */
export function runTool(program: string, args: string[], env: NodeJS.ProcessEnv = {}): Promise<string> {
  const options = { env: { ...process.env, PATH: programPath(), ...env }, timeout: TOOL_TIMEOUT_MS, windowsHide: true };
  return new Promise((resolve, reject) => {
    execFile(program, args, options, (error, stdout, stderr) => {
      const cause = error?.code === "ENOENT" ? "it isn't installed" : stderr.trim() || messageOf(error);
      if (error) reject(new Problem(`\`${[program, ...args].join(" ")}\` failed: ${cause.replace(/\.$/, "")}.`));
      else resolve(stdout);
    });
  });
}

export const succeeds = (running: Promise<unknown>): Promise<boolean> =>
  running.then(
    () => true,
    () => false,
  );

export const xmlText = (text: string) => text.replace(/[&<>\r]/g, (character) => `&#${character.charCodeAt(0)};`);
