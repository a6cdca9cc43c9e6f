import { readFileSync, readlinkSync } from "node:fs";
import { version } from "node:os";
import { basename } from "node:path";
import { shellInvocation } from "./shell.ts";

/** Describes the system that commands run on. It avoids `Intl`, whose tables would stay in an idle daemon's memory. */
export function describeSystem() {
  const zone = process.env.TZ || orEmpty(() => readlinkSync("/etc/localtime"));
  return {
    system: systemName(),
    shell: process.platform === "win32" ? "Git Bash" : basename(shellInvocation("").file),
    timeZone: /^(?::|.*\/zoneinfo[^/]*\/)*([A-Za-z][\w+/-]{0,63})$/.exec(zone)?.[1] ?? "",
  };
}

function systemName(): string {
  if (process.platform === "win32") return version();
  if (process.platform === "darwin") return "macOS";
  const release = orEmpty(() => readFileSync("/etc/os-release", "utf8"));
  return /^PRETTY_NAME=["']?([^"'\n]{1,80})/m.exec(release)?.[1] ?? process.platform;
}

function orEmpty(read: () => string): string {
  try {
    return read();
  } catch {
    // Not every system has the file.
    return "";
  }
}
