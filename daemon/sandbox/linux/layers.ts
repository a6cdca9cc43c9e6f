/**
 * Mounts a clone's overlays. An overlay may be mounted only once at a time, so each scope has one mount namespace for
 * them, and its jobs start inside that. There each overlay lies on its folder in the clone.
 */
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, lstatSync, mkdirSync, mkdtempSync, openSync } from "node:fs";
import { join } from "node:path";
import { Problem } from "../../../common/problem.ts";
import { coverTerminals } from "../../processes/piped-shell.ts";
import { programPath } from "../../processes/programs.ts";
import type { Layer } from "../backend.ts";
import { removeFolder } from "../scope-folders.ts";
import type { Tools } from "./tools.ts";

const START_TIMEOUT_MS = 30_000;
const MAX_COMPLAINT_LENGTH = 500;

/**
 * Takes mount options, then three paths for each layer. A job may swap a folder for a link, so the script enters each
 * folder, checks it, and uses it through a descriptor. If the owner's folder is gone, the overlay shows only what jobs
 * have written.
 */
const MOUNT_SCRIPT = `options=$1; shift
enter() { cd -P "$1" 2>/dev/null && [ "$PWD" = "$1" ]; }
while [ $# -gt 0 ]; do
  enter "$1" || { mkdir -p "$2/empty" && cd "$2/empty"; } || exit
  exec 3<. 4<"$2/upper" 5<"$2/work"
  if enter "$3"; then
    mount -n -c -t overlay -o "$options,lowerdir=/proc/self/fd/3,upperdir=/proc/self/fd/4,workdir=/proc/self/fd/5" overlay . || exit
  fi
  shift 3
done
cd / && exec 3<&- 4<&- 5<&- && echo mounted && read -r _`;
const OPTIONS = "userxattr,index=off";

export class MountedLayers {
  readonly #holder: ChildProcess;
  readonly #namespace: number;
  #closed = false;

  /** `enterUser` is a command prefix that runs the rest as root of the scope's user namespace. */
  static async start(tools: Tools, enterUser: string[], layers: Layer[], options = OPTIONS): Promise<MountedLayers> {
    const paths = layers.flatMap(({ lower, store, target }) => [lower, store, target]);
    const [file = "", ...args] = [
      ...enterUser,
      ...["unshare", "--mount", "--propagation", "unchanged", tools.sh, "-c", MOUNT_SCRIPT, "sh", options, ...paths],
    ];
    // The holder exits when its input closes, and so when the keeper does.
    const holder = spawn(file, args, {
      cwd: "/",
      env: { PATH: `${programPath()}:/usr/bin:/bin` },
      stdio: ["pipe", "pipe", "pipe", ...coverTerminals()],
      detached: true,
    });
    try {
      await mounted(holder);
      return new MountedLayers(holder);
    } catch (error) {
      holder.kill("SIGKILL");
      throw error;
    }
  }

  private constructor(holder: ChildProcess) {
    this.#holder = holder;
    this.#namespace = openSync(`/proc/${holder.pid}/ns/mnt`, "r");
  }

  get isAlive(): boolean {
    return !this.#closed && this.#holder.exitCode === null && this.#holder.signalCode === null;
  }

  /** The prefix that the keeper adds to a path to see it with the overlays. */
  get root(): string {
    return `/proc/${this.#holder.pid}/root`;
  }

  /** The argument that makes `nsenter` join this namespace. */
  get flag(): string {
    return `--mount=/proc/${process.pid}/fd/${this.#namespace}`;
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#holder.kill("SIGKILL");
    closeSync(this.#namespace);
  }
}

/** Changes when the layers must be mounted again. The kernel doesn't notice what the owner does beneath an overlay. */
export function layersStamp(layers: Layer[]): string {
  const stampOf = (path: string) => {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    return [stats?.ino, stats?.ctimeMs];
  };
  return JSON.stringify(layers.map(({ lower, store }) => [store, stampOf(lower)]));
}

/** Whether an overlay of `lower` can be mounted, with its writes kept in the folder `near`. */
export async function canMountLayer(tools: Tools, enterUser: string[], lower: string, near: string): Promise<boolean> {
  const store = mkdtempSync(join(near, "overlay-trial-"));
  const target = join(store, "target");
  for (const name of ["upper", "work", "target"]) mkdirSync(join(store, name));
  try {
    // Without "volatile", unmounting would write out all that is pending on the disk.
    (await MountedLayers.start(tools, enterUser, [{ lower, store, target }], `${OPTIONS},volatile`)).close();
    return true;
  } catch {
    // The kernel is older than 5.11, or one of the two file systems doesn't support overlays.
    return false;
  } finally {
    await removeFolder(store);
  }
}

function mounted(holder: ChildProcess): Promise<void> {
  return new Promise((resolve, reject) => {
    let complaint = "";
    const fail = (cause: string) =>
      reject(
        new Problem(
          `The owner's large ignored folders couldn't be mounted in the clone, so nothing ran: ${cause}`,
          "Try again, or start a new task.",
        ),
      );
    const timer = setTimeout(fail, START_TIMEOUT_MS, `it took over ${START_TIMEOUT_MS / 1000} s.`).unref();
    holder.stderr?.on("data", (data) => {
      complaint = (complaint + data).slice(0, MAX_COMPLAINT_LENGTH);
    });
    holder.stdout?.once("data", () => {
      clearTimeout(timer);
      resolve();
    });
    holder.on("error", (error) => fail(error.message)).on("close", () => fail(complaint.trim().replaceAll("\n", " ")));
  });
}
