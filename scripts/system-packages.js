// The programs that Farhand and its tests need besides Node, and how to get them.
import { spawnSync } from "node:child_process";
import { accessSync, constants, existsSync, readdirSync, realpathSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";

const MAX_APT_LOCK_WAIT_SECONDS = 120;
/** Debian's services don't start sshd while this exists. */
const NO_SSHD = "/etc/ssh/sshd_not_to_be_run";

/** A part with no Homebrew formula is needed on Linux only. Windows needs only those that have a winget id. */
const PARTS = {
  git: { program: "git", debian: "git", brew: "git", winget: "Git.Git" },
  "git-lfs": { program: "git-lfs", debian: "git-lfs", brew: "git-lfs" },
  "git-crypt": { program: "git-crypt", debian: "git-crypt", brew: "git-crypt" },
  bubblewrap: { program: "bwrap", debian: "bubblewrap" },
  socat: { program: "socat", debian: "socat" },
  chromium: { program: "chromium", debian: "chromium" },
  curl: { program: "curl", debian: "curl", brew: "curl" },
  tmux: { program: "tmux", debian: "tmux", brew: "tmux" },
  python3: { program: "python3", debian: "python3", brew: "python" },
  pip: { program: "pip3", debian: "python3-pip", brew: "python" },
  go: { program: "go", debian: "golang-go", brew: "go" },
  // Debian 12's `cargo` is too old for registries that are served over plain HTTP.
  cargo: { program: "cargo", debian: "cargo-web", brew: "rust" },
  java: { program: "javac", debian: "default-jdk-headless", brew: "openjdk" },
  maven: { program: "mvn", debian: "maven", brew: "maven" },
  gradle: { program: "gradle", debian: "gradle", brew: "gradle" },
  "gnome-keyring": { program: "gnome-keyring-daemon", debian: "gnome-keyring" },
  dbus: { program: "dbus-run-session", debian: "dbus" },
  systemd: { program: "systemd", folders: () => ["/lib/systemd"], debian: "systemd" },
  tinyproxy: { program: "tinyproxy", debian: "tinyproxy-bin", brew: "tinyproxy" },
  nginx: {
    program: "nginx",
    folders: () => ["/usr/sbin"],
    debian: "nginx",
    brew: "nginx",
    // The tests start their own nginx. The packaged service would keep port 80 occupied.
    afterwards: "systemctl disable --now nginx || true",
  },
  dovecot: {
    program: "dovecot",
    folders: () => ["/usr/sbin"],
    debian: "dovecot-imapd",
    // The tests start their own Dovecot. The packaged service would keep port 143 occupied.
    afterwards: "systemctl disable --now dovecot || true",
  },
  pgbouncer: {
    program: "pgbouncer",
    folders: () => ["/usr/sbin"],
    debian: "pgbouncer",
    brew: "pgbouncer",
    // The tests start their own PgBouncer. The packaged service would keep port 6432 occupied.
    afterwards: "systemctl disable --now pgbouncer || true",
  },
  postgres: {
    program: "initdb",
    folders: () => versionFolders("/usr/lib/postgresql"),
    debian: "postgresql",
    brew: "postgresql",
    // The tests start their own server. Left alone, the package would set up another that runs at every boot.
    whileInstalling: { file: "/etc/postgresql-common/createcluster.d/farhand.conf", line: "create_main_cluster = off" },
  },
  sshd: {
    program: "sshd",
    folders: () => ["/usr/sbin"],
    debian: "openssh-server",
    brew: "openssh",
    // The tests start their own sshd on loopback. The packaged service must never open port 22, even during the
    // install. So the NO_SSHD file is removed only once the install is complete and the service is disabled.
    beforehand: `mkdir -p /etc/ssh && echo 'Made for the tests of Farhand. Remove it to let sshd start.' > ${NO_SSHD} || exit`,
    afterwards: `systemctl disable --now ssh.socket ssh.service && rm ${NO_SSHD} || true`,
  },
};

/**
 * Installs missing programs with apt: without asking as root, and otherwise after asking. If it can't, it prints the
 * command to run and continues, because most things work without them.
 */
export async function ensureSystemPackages(parts, machine = thisMachine()) {
  const missing = parts.filter((part) => isNeededHere(PARTS[part]) && !machine.has(part));
  if (missing.length === 0) return;
  const names = missing.map((part) => PARTS[part].debian).join(" and ");
  if (machine.hasApt && (machine.isRoot || (await machine.agrees(`Install ${names} with sudo apt-get?`)))) {
    machine.say(`Installing ${names}...`);
    if (machine.run([...(machine.isRoot ? [] : ["sudo"]), "sh", "-c", aptScript(missing)])) return;
  }
  machine.say(
    `Going on without ${names}. To install, run this or your system's equivalent:\n  ${installLine(missing)}`,
  );
}

const isNeededHere = ({ brew, winget }) =>
  process.platform === "linux" || (process.platform === "win32" ? winget : brew);

/** The real path of a part's program, if it is installed. */
export function locate(part) {
  return findProgram(PARTS[part].program, PARTS[part].folders?.());
}

export function installLine(parts) {
  if (process.platform === "win32")
    return `winget install ${parts.map((part) => PARTS[part].winget ?? part).join(" ")}`;
  if (process.platform === "darwin") return `brew install ${parts.map((part) => PARTS[part].brew ?? part).join(" ")}`;
  return `sudo apt-get install ${parts.map((part) => PARTS[part].debian).join(" ")}`;
}

function aptScript(parts) {
  const settings = parts.flatMap((part) => PARTS[part].whileInstalling ?? []);
  const packages = parts.map((part) => PARTS[part].debian).join(" ");
  return [
    `trap 'rm -f ${settings.map(({ file }) => file).join(" ")}' EXIT`,
    "trap 'exit 1' HUP INT TERM",
    ...settings.map(({ file, line }) => `mkdir -p ${dirname(file)} && echo '${line}' > ${file} || exit`),
    ...parts.flatMap((part) => PARTS[part].beforehand ?? []),
    "export DEBIAN_FRONTEND=noninteractive",
    // Ignore a failed update. One broken source makes it fail, but the other sources may still have the packages.
    "apt-get update -qq",
    `apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=${MAX_APT_LOCK_WAIT_SECONDS} ${packages} || exit`,
    ...parts.flatMap((part) => PARTS[part].afterwards ?? []),
  ].join("\n");
}

function thisMachine() {
  return {
    has: locate,
    hasApt: existsSync("/etc/debian_version") && findProgram("apt-get") !== undefined,
    isRoot: process.getuid?.() === 0,
    agrees,
    say: console.error,
    run: ([program, ...args]) => spawnSync(program, args, { stdio: ["ignore", 2, 2] }).status === 0,
  };
}

async function agrees(question) {
  if (!process.stdin.isTTY || !process.stderr.isTTY) return false;
  process.stderr.write(`${question} [Y/n] `);
  const lines = createInterface({ input: process.stdin });
  const { value, done } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return !done && /^(y|yes|)$/i.test(value.trim());
}

function findProgram(program, folders = []) {
  const path = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const file = process.platform === "win32" ? `${program}.exe` : program;
  const found = [...folders, ...path].map((folder) => join(folder, file)).find(isExecutable);
  return found && realpathSync(found);
}

/** Debian keeps each version's programs off the PATH. Newest first. */
function versionFolders(parent) {
  const versions = existsSync(parent) ? readdirSync(parent) : [];
  return versions.sort((a, b) => b - a).map((version) => join(parent, version, "bin"));
}

function isExecutable(file) {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
