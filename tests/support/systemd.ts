/** A real `systemd --user` for one test, in namespaces of its own, so that it touches nothing of this computer's. */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { onTestFinished } from "vitest";
import { locate } from "../../scripts/system-packages.js";
import { makeComputer, until } from "./programs.ts";
import { has, isRoot } from "./real-parts.ts";

const NOBODY = 65534;

export const canRunSystemd = process.platform === "linux" && has("systemd") && isRoot("start a systemd of their own");

/** This process's folder in the hierarchy that has the controller, or with none named, in the unified one. */
function ownCgroup(controller = "") {
  const isWanted = ([, , type, options]) =>
    controller ? type === "cgroup" && options.includes(controller) : type === "cgroup2";
  const mount = readFileSync("/proc/mounts", "utf8")
    .split("\n")
    .map((line) => line.split(" "))
    .find(isWanted)?.[1];
  const path = new RegExp(`^\\d+:${controller}:(.*)$`, "m").exec(readFileSync("/proc/self/cgroup", "utf8"))?.[1];
  return mount && path && join(mount, path);
}

/** Only the older kind of hierarchy lets a group that holds processes limit a child's memory. */
export const canLimitMemory = canRunSystemd && Boolean(ownCgroup("memory"));

const BOOT = `
  mount -t tmpfs tmpfs /run && mkdir -p /run/systemd/system /run/user/${NOBODY} && chown ${NOBODY} /run/user/${NOBODY}
  mount -t cgroup2 cgroup2 /sys/fs/cgroup && mkdir /sys/fs/cgroup/user && chown -R ${NOBODY} /sys/fs/cgroup/user
  while :; do
    sh -c 'echo 0 > /sys/fs/cgroup/user/cgroup.procs; exec setpriv --reuid=${NOBODY} --regid=${NOBODY} --clear-groups "$0" --user' "$0"
  done`;

function removeCgroup(path) {
  for (const entry of readdirSync(path, { withFileTypes: true }))
    if (entry.isDirectory()) removeCgroup(join(path, entry.name));
  rmdirSync(path);
}

/** A computer whose owner, an ordinary user, has a systemd. `install` puts the programs in its root folder. */
export async function makeSystemdComputer({ install, layout = {}, environment = {}, memoryLimit = 0 }) {
  const runtime = `/run/user/${NOBODY}`;
  const settings = { PATH: "/usr/bin:/bin", XDG_RUNTIME_DIR: runtime, ...environment };
  let programs;
  const computer = makeComputer(settings, { layout, uid: NOBODY, install: (root) => (programs = install(root)) });
  chmodSync(computer.root, 0o755);
  const groups = [ownCgroup(), ...(memoryLimit ? [ownCgroup("memory")] : [])].map((parent) =>
    join(parent, basename(computer.root)),
  );
  for (const group of groups) mkdirSync(group);
  if (memoryLimit) writeFileSync(join(groups[1], "memory.limit_in_bytes"), String(memoryLimit));

  const joining = groups.map((group) => `echo 0 > '${group}/cgroup.procs'`).join("; ");
  const unshare = 'exec unshare --mount --cgroup --pid --fork --kill-child --mount-proc sh -ec "$@"';
  const env = { PATH: "/usr/bin:/bin", HOME: computer.userHome, XDG_RUNTIME_DIR: runtime };
  const outer = spawn("sh", ["-ec", `${joining}; ${unshare}`, "sh", BOOT, locate("systemd")], { env, stdio: "ignore" });
  const ended = once(outer, "exit");
  onTestFinished(async () => {
    outer.kill("SIGKILL");
    await ended;
    await until(() => readFileSync(join(groups[0], "cgroup.events"), "utf8").includes("populated 0"));
    for (const group of groups) removeCgroup(group);
    // The keepers have gone, and their pids mean other processes out here.
    rmSync(join(computer.home, "daemon", "keepers"), { recursive: true, force: true });
    await computer.close();
  });
  const init = await until(() => readFileSync(`/proc/${outer.pid}/task/${outer.pid}/children`, "utf8").trim());
  await until(() => existsSync(`/proc/${init}/root${runtime}/systemd/private`));

  /** Runs a program as the owner, on that computer. */
  async function run(words, extra = {}) {
    const entering = [
      "--target",
      init,
      "--mount",
      "--pid",
      "--cgroup",
      `--setuid=${NOBODY}`,
      `--setgid=${NOBODY}`,
      "--",
    ];
    const child = spawn("/usr/bin/nsenter", [...entering, ...words], {
      env: { ...computer.env, ...extra },
      stdio: ["ignore", "pipe", "pipe"],
    });
    const result = { code: 0, stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"])
      child[name].setEncoding("utf8").on("data", (text) => (result[name] += text));
    [result.code] = await once(child, "close");
    return result;
  }
  const daemon = [programs.node, programs["farhand-daemon"]].filter(Boolean);
  const cli = (...args) => run([...daemon, ...args]);
  const status = async () => JSON.parse((await cli("status", "--json")).stdout);
  /** Takes files away from everything on that computer. */
  const hide = (paths) => {
    for (const path of paths.filter((path) => existsSync(path))) {
      execFileSync("nsenter", ["--target", init, "--mount", "--pid", "mount", "--bind", "/dev/null", path]);
    }
  };
  return { ...computer, daemon, run, cli, status, hide };
}
