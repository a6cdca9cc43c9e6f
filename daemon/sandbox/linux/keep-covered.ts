/**
 * Git saves its settings by replacing the file, and the kernel then drops the mount that protected it in each running
 * sandbox. This puts the mount back.
 */
import { execFile } from "node:child_process";
import { lstatSync } from "node:fs";
import type { View } from "../view/view.ts";
import type { CoverSetting } from "./covers.ts";
import { isReadOnlyMount } from "./mount-check.ts";

const CHECK_EVERY_MS = 200;
const TIMEOUT_MS = 10_000;

/** `since` is a time before the sandbox's mounts were last checked. It goes on until the returned function is called. */
export function keepCovered(pid: number, view: View, since: number, { tools, entrance }: CoverSetting): () => void {
  const files = [...view.rules.values()].filter(({ why, isFolder }) => why === "runs-outside" && !isFolder);
  if (files.length === 0) return () => {};
  /** The change time at which each file was last found covered. */
  const checked = new Map<string, number>();
  let isMounting = false;

  function check(path: string): void {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (isMounting || !stats?.isFile() || stats.ctimeMs < since || stats.ctimeMs === checked.get(path)) return;
    if (isReadOnlyMount(pid, path)) return void checked.set(path, stats.ctimeMs);
    const [file = "", ...args] = [
      ...[...entrance, tools.nsenter, "--target", String(pid), "--mount", "--pid", "--"],
      ...[tools.mount, "--no-mtab", "--no-canonicalize", "--internal-only", "-o", "bind,ro,nosuid,nodev", path, path],
    ];
    isMounting = true;
    execFile(file, args, { cwd: "/", env: {}, timeout: TIMEOUT_MS }, () => {
      isMounting = false;
    });
  }

  const timer = setInterval(() => {
    for (const { path } of files) {
      try {
        check(path);
      } catch {
        // The sandbox has just ended, or the file's folder is gone.
      }
    }
  }, CHECK_EVERY_MS);
  return () => clearInterval(timer);
}
