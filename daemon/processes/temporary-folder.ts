/** Temporary folders. Each name includes a pid, so that the folders of a killed process can be removed later. */
import { lstatSync, mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { codeOf } from "../../common/problem.ts";
import { HOUR_MS } from "../../common/time.ts";

/** Names are short, because some of these folders hold sockets. */
const RADIX = 36;
/** A pid from another container can't be checked, so its folder is kept for as long as systemd would keep it. */
const FOREIGN_KEPT_MS = 10 * 24 * HOUR_MS;

/** Makes `farhand-KIND-…`, which the caller removes. It first removes those of that kind that dead processes left. */
export function makeTemporaryFolder(kind: string, parent = tmpdir()): string {
  const namespace = (pidNamespace() % RADIX ** 3).toString(RADIX);
  const pattern = new RegExp(`^farhand-${kind}-(\\w{1,7})-(\\w{1,3})-\\w{6}$`);
  for (const name of namesIn(parent)) {
    const [, pid, itsNamespace] = pattern.exec(name) ?? [];
    if (!pid) continue;
    try {
      const stats = lstatSync(join(parent, name));
      if (!stats.isDirectory() || stats.uid !== (process.getuid?.() ?? stats.uid)) continue;
      const isLeft =
        itsNamespace === namespace
          ? hasEnded(Number.parseInt(pid, RADIX))
          : Date.now() - stats.mtimeMs > FOREIGN_KEPT_MS;
      if (isLeft) rmSync(join(parent, name), { recursive: true, force: true });
    } catch {
      // Another process removed it first. If not, the next call tries again.
    }
  }
  return mkdtempSync(join(parent, `farhand-${kind}-${process.pid.toString(RADIX)}-${namespace}-`));
}

function pidNamespace(): number {
  return process.platform === "linux" ? (statSync("/proc/self/ns/pid", { throwIfNoEntry: false })?.ino ?? 0) : 0;
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    // Some systems let users write there but not list it.
    return [];
  }
}

function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "ESRCH";
  }
}
