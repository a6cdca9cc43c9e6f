import { type ChildProcess, spawn } from "node:child_process";
import { log } from "../../common/log.ts";
import { programPath } from "../processes/programs.ts";

/** The inhibitor starts after this delay, so that a quick command doesn't cost an extra process. */
const DELAY_MS = 1000;

/** ES_CONTINUOUS and ES_SYSTEM_REQUIRED. */
const POWERSHELL = `$api = Add-Type -Name Power -PassThru -MemberDefinition '[DllImport("kernel32.dll")] public static extern uint SetThreadExecutionState(uint flags);'
$api::SetThreadExecutionState(2147483649); [Console]::In.ReadToEnd()`;

/** Each command prevents sleep until its input closes. The input closes when the keeper dies, however it dies. */
const INHIBITORS: Partial<Record<NodeJS.Platform, string[]>> = {
  linux: ["systemd-inhibit", "--what=idle:sleep", "--who=Farhand", "--why=A job is running", "cat"],
  darwin: ["caffeinate", "-i", "cat"],
  win32: [
    "powershell.exe",
    "-NoProfile",
    "-NonInteractive",
    "-EncodedCommand",
    Buffer.from(POWERSHELL, "utf16le").toString("base64"),
  ],
};

/** Keeps the machine awake while `isWanted` returns true. Call the returned function whenever that may have changed. */
export function keepAwake(isWanted: () => boolean): () => void {
  let inhibitor: ChildProcess | undefined;
  const delay = setTimeout(hold, DELAY_MS).unref();

  function hold(): void {
    const [program, ...args] = INHIBITORS[process.platform] ?? [];
    if (!program || inhibitor || !isWanted()) return;
    const complain = (cause: string) => log.warn(`Can't keep the machine awake: ${program} ${cause}.`);
    const env = { ...process.env, PATH: programPath() };
    inhibitor = spawn(program, args, { env, stdio: ["pipe", "ignore", "inherit"], windowsHide: true })
      .on("error", () => complain("isn't installed"))
      .on("exit", (code) => code && complain(`ended with code ${code}`));
    inhibitor.stdin?.on("error", () => {});
  }

  let waiting = false;
  return () => {
    const wanted = isWanted();
    if (wanted && !waiting) delay.refresh();
    waiting = wanted;
    if (wanted) return;
    inhibitor?.stdin?.end();
    inhibitor = undefined;
  };
}
