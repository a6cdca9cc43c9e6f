/**
 * Git and most editors save a file by replacing it, and the kernel then drops the mount that hid or protected it in each
 * running sandbox. This puts the mount back as soon as the file's folder reports the change.
 */
import { type FSWatcher, lstatSync, type Stats, watch } from "node:fs";
import { dirname, join } from "node:path";
import { hasRawBytes } from "../../policy/raw-path.ts";
import type { Rule, View } from "../view/view.ts";
import { type CoverSetting, mountIn, pinLink } from "./covers.ts";
import { mountPointsOf } from "./mount-check.ts";

/** For the folders that aren't watched, and for file systems that report nothing. */
const CHECK_EVERY_MS = 200;
/** Watching takes time, so a short job gets only this many watches. The others start at the first check. */
const WATCHED_AT_ONCE = 64;
const MAX_WATCHED = 2000;
/** Each is a process. The others wait for the next check. */
const MAX_MOUNTING = 8;
/** A device can't be opened through a mount with "nodev". */
const UNREADABLE = "/dev/null";

/** `since` is a time before the sandbox's mounts were last checked. It goes on until the returned function is called. */
export function keepCovered(pid: number, view: View, since: number, setting: CoverSetting): () => void {
  const covered = new Map<string, Rule["access"]>();
  for (const { path, why, access, isFolder } of view.rules.values()) {
    const isKept = why === "runs-outside" || why === "autorun" || (why === "secret" && !isFolder);
    // Node can give `mount` only arguments that are UTF-8.
    if (isKept && access !== "write" && !hasRawBytes(path)) covered.set(path, access);
  }
  for (const { path, target } of view.guards) if (target !== undefined) covered.set(path, "read");
  if (covered.size === 0) return () => {};
  /** The change time at which each path was last found covered. */
  const checked = new Map<string, number>();
  const mounting = new Set<string>();
  const unwatched = [...new Set([...covered.keys()].map((path) => dirname(path)))].slice(0, MAX_WATCHED);
  const watchers: FSWatcher[] = [];
  let isStopped = false;

  function cover(path: string, stats: Stats): Promise<void> {
    if (stats.isSymbolicLink()) return pinLink(pid, path, setting);
    const source = covered.get(path) === "hidden" ? UNREADABLE : path;
    const options = "rbind,ro,nosuid,nodev";
    return mountIn(pid, ["-o", options, source, path], setting);
  }

  function check(paths: Iterable<string>): void {
    let mountPoints: Map<string, boolean> | undefined;
    for (const path of isStopped ? [] : paths) {
      try {
        const stats = mounting.has(path) ? undefined : lstatSync(path, { throwIfNoEntry: false });
        if (!stats || stats.ctimeMs < since || stats.ctimeMs === checked.get(path)) continue;
        mountPoints ??= mountPointsOf(pid);
        if (stats.isSymbolicLink() ? mountPoints.has(path) : mountPoints.get(path)) checked.set(path, stats.ctimeMs);
        else if (mounting.size < MAX_MOUNTING) start(path, stats);
      } catch {
        // The sandbox has just ended, or the file's folder is gone.
      }
    }
  }

  function start(path: string, stats: Stats): void {
    mounting.add(path);
    const isReplaced = () => lstatSync(path).ctimeMs !== stats.ctimeMs;
    cover(path, stats)
      .finally(() => mounting.delete(path))
      .then(() => check(isReplaced() ? [path] : []))
      // The next check tries again.
      .catch(() => {});
  }

  function watchMore(count: number): void {
    for (const folder of unwatched.splice(0, count)) {
      const onChange = (event: string, name: string | null) => {
        const path = join(folder, name ?? "");
        if (event !== "rename" || !covered.has(path)) return;
        // Two saves can fall within one tick of the file system's clock.
        checked.delete(path);
        check([path]);
      };
      try {
        watchers.push(watch(folder, onChange).on("error", () => {}));
      } catch {
        // The folder is gone, or the system has no watches left. The timer still checks it.
      }
    }
  }

  watchMore(WATCHED_AT_ONCE);
  const timer = setInterval(() => {
    watchMore(MAX_WATCHED);
    check(covered.keys());
  }, CHECK_EVERY_MS);
  return () => {
    isStopped = true;
    clearInterval(timer);
    for (const watcher of watchers) watcher.close();
  };
}
