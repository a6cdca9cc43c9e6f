/**
 * The service under WSL: a systemd unit, and a logon task in Windows that keeps the distribution running. Windows starts
 * no distribution by itself, and stops one soon after its last terminal has closed, whatever systemd is running in it.
 */
import { existsSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { messageOf, Problem } from "../../common/problem.ts";
import { removeSync } from "../processes/remove.ts";
import { wslVersion } from "../processes/wsl.ts";
import { runTool, type Service, type ServiceSetting, succeeds } from "./service.ts";
import { systemdService } from "./systemd.ts";
import { logonTask, saveTask } from "./windows.ts";

const STOPS_WHEN_IDLE = "Windows stops WSL, and the daemon with it, soon after you close your last WSL terminal.";

const wslpath = async (...args: string[]) => (await runTool("wslpath", args)).trim();

/** Runs a Windows program by its full path, because WSL may be set to keep Windows' folders off the PATH. */
async function runWindowsTool(name: string, args: string[]): Promise<string> {
  return runTool(join(await wslpath("-u", "C:\\Windows\\System32"), name), args);
}

/** Reads the name from the root path, \\wsl.localhost\NAME\. A login through ssh or sudo has no WSL_DISTRO_NAME. */
async function distribution(): Promise<string> {
  const root = await wslpath("-w", "/");
  const name = /^\\\\wsl[^\\]*\\([\w.-]+)\\?$/.exec(root)?.[1];
  if (!name) throw new Problem(`Can't tell this distribution's name from ${root}.`);
  return name;
}

export function requireSystemd(version = wslVersion(), hasSystemd = existsSync("/run/systemd/system")): void {
  if (version === 1) {
    throw new Problem(
      "WSL 1 can run neither a service nor a sandbox.",
      "In Windows, run `wsl --set-version NAME 2` with this distribution's name from `wsl --list`.",
    );
  }
  if (hasSystemd) return;
  throw new Problem(
    "systemd is switched off in this WSL distribution.",
    "Put `systemd=true` under `[boot]` in /etc/wsl.conf, run `wsl --shutdown` in Windows, and then `farhand-daemon install` again.",
  );
}

export function wslService(setting: ServiceSetting): Service {
  const unit = systemdService(setting);
  const path = join(setting.folder, "task.xml");
  const taskName = async () => `farhand-wsl-${await distribution()}-${userInfo().username}${setting.suffix}`;
  const schtasks = async (verb: string, ...args: string[]) =>
    runWindowsTool("schtasks.exe", [verb, "/TN", await taskName(), ...args]);

  async function keepRunning(): Promise<void> {
    // Use the account's SID, because its name would arrive in a Windows code page.
    const account = /S-1-[\d-]+/.exec(await runWindowsTool("whoami.exe", ["/user"]))?.[0];
    if (!account) throw new Problem("whoami.exe didn't name your Windows account.");
    // No quotes here, because wsl.exe would treat them as part of the arguments.
    saveTask(path, logonTask(account, `wsl.exe --distribution ${await distribution()} --exec sleep infinity`));
    await schtasks("/Create", "/XML", await wslpath("-w", path), "/F");
    await schtasks("/Run");
  }

  return {
    ...unit,
    async install(text) {
      requireSystemd();
      await unit.install(text);
      // The unit works without the logon task while a terminal is open, so a failure here doesn't fail the install.
      await keepRunning().catch((error) => console.error(`Can't add a logon task to Windows: ${messageOf(error)}`));
    },
    async uninstall() {
      await unit.uninstall();
      await succeeds(schtasks("/End"));
      await succeeds(schtasks("/Delete", "/F"));
      removeSync(path, { force: true });
    },
    async flaws() {
      const remedy = "Run `farhand-daemon install`, which needs WSL's interop to add a logon task to Windows.";
      const isKeptRunning = await succeeds(schtasks("/Query"));
      return [...(await unit.flaws()), ...(isKeptRunning ? [] : [`${STOPS_WHEN_IDLE} ${remedy}`])];
    },
  };
}
