/**
 * Git and most editors save a file by replacing it, and the kernel then drops the mount that hid or protected it in each
 * running sandbox. This puts the mount back as soon as the file's folder reports the change.
 */
import { type FSWatcher, lstatSync, type Stats, watch } from "node:fs";
import { dirname, join } from "node:path";
import { fromLatin1, hasRawBytes, onDisk } from "../../policy/raw-path.ts";
import type { Rule, View } from "../view/view.ts";
import { type CoverSetting, mountIn, pinLink } from "./covers.ts";
import { mountPointsOf } from "./mount-check.ts";

/** Polling covers the folders that aren't watched, and file systems that report no changes. */
const CHECK_EVERY_MS = 200;
/** Watching takes time, so a short job gets only this many watches. The others start at the first check. */
const WATCHED_AT_ONCE = 64;
const MAX_WATCHED = 2000;
const MAX_ADDED = 200;
/** The limit on mounts in progress, since each is a process. The rest wait for the next check. */
const MAX_MOUNTING = 8;
/** Mounted over hidden files. A device can't be opened through a mount with "nodev". */
const UNREADABLE = "/dev/null";

/** Node can give a program only arguments that are UTF-8. This turns the escapes in its arguments into bytes, and runs them. */
const UNESCAPE = `for word; do printf -v word %b "$word"; set -- "$@" "$word"; shift; done; exec "$@"`;

interface Covering {
  /** Keeps one more path read-only. */
  add(path: string): void;
  stop(): void;
}

/** `since` is a time before the sandbox's mounts were last checked. */
export function keepCovered(pid: number, view: View, since: number, setting: CoverSetting): Covering {
  const covered = new Map<string, Rule["access"]>();
  for (const { path, why, access, isFolder } of view.rules.values()) {
    const isKept = why === "runs-outside" || why === "autorun" || (why === "secret" && !isFolder);
    if (isKept && access !== "write") covered.set(path, access);
  }
  for (const { path, target } of view.guards) if (target !== undefined) covered.set(path, "read");
  if (covered.size === 0 && !view.autorun) return { add() {}, stop() {} };
  /** The change time at which each path was last found covered. */
  const checked = new Map<string, number>();
  const mounting = new Set<string>();
  const unwatched = [...new Set([...covered.keys()].map((path) => dirname(path)))].slice(0, MAX_WATCHED);
  const watchers: FSWatcher[] = [];
  let [isStopped, added] = [false, 0];

  function cover(path: string, stats: Stats): Promise<void> {
    if (stats.isSymbolicLink()) return pinLink(pid, path, setting);
    const source = covered.get(path) === "hidden" ? UNREADABLE : path;
    const args = ["-o", "rbind,ro,nosuid,nodev", source, path];
    if (!hasRawBytes(path)) return mountIn(pid, args, setting);
    const entrance = [setting.tools.bash, "--norc", "-c", UNESCAPE, "bash", ...setting.entrance];
    return mountIn(pid, args.map(escaped), { ...setting, entrance });
  }

  function check(paths: Iterable<string>): void {
    let mountPoints: Map<string, boolean> | undefined;
    for (const path of isStopped ? [] : paths) {
      try {
        const stats = mounting.has(path) ? undefined : lstatSync(onDisk(path), { throwIfNoEntry: false });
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
    const isReplaced = () => lstatSync(onDisk(path)).ctimeMs !== stats.ctimeMs;
    cover(path, stats)
      .finally(() => mounting.delete(path))
      .then(() => check(isReplaced() ? [path] : []))
      // The next check tries again.
      .catch(() => {});
  }

  function watchMore(count: number): void {
    for (const folder of unwatched.splice(0, count)) {
      const onChange = (event: string, name: string | null) => {
        const path = join(folder, fromLatin1(name ?? ""));
        if (event !== "rename" || !covered.has(path)) return;
        // Two saves can fall within one tick of the file system's clock.
        checked.delete(path);
        check([path]);
      };
      try {
        watchers.push(watch(onDisk(folder), "latin1", onChange).on("error", () => {}));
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
  return {
    add(path) {
      if (covered.has(path) || ++added > MAX_ADDED) return;
      covered.set(path, "read");
      unwatched.push(dirname(path));
      check([path]);
    },
    stop() {
      isStopped = true;
      clearInterval(timer);
      for (const watcher of watchers) watcher.close();
    },
  };
}

const escaped = (word: string) => Buffer.from(onDisk(word)).toString("hex").replace(/../g, "\\x$&");
