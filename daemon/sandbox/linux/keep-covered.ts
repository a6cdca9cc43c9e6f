/**
 * Git and most editors save a file by replacing it, and the kernel then drops the mount that hid or protected it in each
 * running sandbox. This puts the mount back.
 */
import { lstatSync } from "node:fs";
import type { Rule, View } from "../view/view.ts";
import { type CoverSetting, mountIn } from "./covers.ts";
import { isReadOnlyMount } from "./mount-check.ts";

const CHECK_EVERY_MS = 200;
/** A device can't be opened through a mount with "nodev". */
const UNREADABLE = "/dev/null";

/** `since` is a time before the sandbox's mounts were last checked. It goes on until the returned function is called. */
export function keepCovered(pid: number, view: View, since: number, setting: CoverSetting): () => void {
  const files = [...view.rules.values()].filter(
    ({ why, isFolder }) => (why === "runs-outside" || why === "secret") && !isFolder,
  );
  if (files.length === 0) return () => {};
  /** The change time at which each file was last found covered. */
  const checked = new Map<string, number>();
  let isMounting = false;

  function check({ path, access }: Rule): void {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (isMounting || !stats?.isFile() || stats.ctimeMs < since || stats.ctimeMs === checked.get(path)) return;
    if (isReadOnlyMount(pid, path)) return void checked.set(path, stats.ctimeMs);
    isMounting = true;
    // The next check tries again.
    void mountIn(pid, ["-o", "bind,ro,nosuid,nodev", access === "hidden" ? UNREADABLE : path, path], setting)
      .catch(() => {})
      .finally(() => {
        isMounting = false;
      });
  }

  const timer = setInterval(() => {
    for (const rule of files) {
      try {
        check(rule);
      } catch {
        // The sandbox has just ended, or the file's folder is gone.
      }
    }
  }, CHECK_EVERY_MS);
  return () => clearInterval(timer);
}
