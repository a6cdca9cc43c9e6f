import { readFileSync } from "node:fs";
import { Problem } from "../../../common/problem.ts";
import { findProgram } from "../../processes/programs.ts";

/** Tools that run inside a sandbox must come from folders that every sandbox has. */
export const SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin";

export type Tools = Record<"bwrap" | "nsenter" | "mount" | "socat" | "bash" | "sh" | "env", string>;

export function findTools(): Tools {
  const missing: string[] = [];
  const find = (program: string, inPackage: string, path?: string) => {
    const found = findProgram(program, path);
    if (!found) missing.push(inPackage);
    return found ?? "";
  };
  const tools = {
    bwrap: find("bwrap", "bubblewrap"),
    nsenter: find("nsenter", "util-linux"),
    mount: find("mount", "mount", SYSTEM_PATH),
    socat: find("socat", "socat"),
    bash: find("bash", "bash", SYSTEM_PATH),
    sh: find("sh", "dash", SYSTEM_PATH),
    env: find("env", "coreutils", SYSTEM_PATH),
  };
  if (missing.length === 0) return tools;
  throw new Problem(
    `The sandbox needs ${missing.join(" and ")}, which ${missing.length > 1 ? "are" : "is"} not installed.`,
    `Run \`sudo apt-get install ${missing.join(" ")}\` (or the same with dnf or pacman), then restart the daemon.`,
  );
}

/** What to do about a sandbox that fails to start. */
export function remedyFor(bwrap: string, setting: (name: string) => string | undefined = readSetting): string {
  if (setting("kernel/apparmor_restrict_unprivileged_userns") === "1") {
    const rule = `profile farhand-bwrap ${bwrap} flags=(unconfined) { userns, }`;
    return (
      "AppArmor restricts user namespaces here, as on Ubuntu 24.04. Allow them for bubblewrap, then restart the daemon: " +
      `printf '%s\\n' 'abi <abi/4.0>,' '${rule}' | sudo tee /etc/apparmor.d/farhand-bwrap && ` +
      "sudo apparmor_parser -r /etc/apparmor.d/farhand-bwrap"
    );
  }
  const turnOn = (assignment: string) =>
    "User namespaces are switched off here. Switch them on, then restart the daemon: " +
    `echo ${assignment} | sudo tee /etc/sysctl.d/60-farhand.conf && sudo sysctl --system`;
  if (setting("kernel/unprivileged_userns_clone") === "0") return turnOn("kernel.unprivileged_userns_clone=1");
  if (setting("user/max_user_namespaces") === "0") return turnOn("user.max_user_namespaces=15000");
  return (
    "Bubblewrap must be able to make user namespaces: check with `bwrap --unshare-all --ro-bind / / --proc /proc true`, " +
    "and reinstall it with `sudo apt-get install --reinstall bubblewrap`. Docker allows them with --security-opt " +
    "seccomp=unconfined, apparmor=unconfined and systempaths=unconfined. Then restart the daemon."
  );
}

function readSetting(name: string): string | undefined {
  try {
    return readFileSync(`/proc/sys/${name}`, "utf8").trim();
  } catch {
    // This kernel has no such setting.
    return undefined;
  }
}
