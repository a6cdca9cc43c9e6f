/** Compiles a view into a Seatbelt profile. Pure: it looks at no file. In this language the last matching rule wins. */
import { ancestorsOf, type Place, pinnedFolders, type View } from "../view/view.ts";

/**
 * No security services: they would open the keychain. No launch services, Apple events or pasteboard: they would start
 * or steer programs outside. No sysctl that shows another process's arguments and environment.
 */
const BASE = `(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfiles" "kern.maxfilesperproc" "kern.maxproc"
    "kern.ngroups" "kern.secure_kernel" "kern.usrstack64" "kern.version" "sysctl.proc_translated" "vm.loadavg"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.bsd.dirhelper"))
(allow ipc-posix-sem)
(allow file-read-data (literal "/"))
(allow file-read* (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null") (literal "/dev/tty") (subpath "/dev/fd"))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))`;

interface Layout {
  view: View;
  places: Place[];
  /** The loopback ports that the job may listen on and connect to. */
  ports: number[];
  /** Those that it may only connect to. */
  machinePorts?: number[];
  /** Nothing for a job with no network. */
  proxyPort: number | undefined;
}

export function seatbeltProfile({ view, places, ports, machinePorts = [], proxyPort }: Layout): string {
  // Farhand's own folders lie inside its hidden state, so they come after it.
  const rules = [...view.rules.values(), ...places];
  const visible = [...rules.filter(({ access }) => access !== "hidden"), ...view.links].map(({ path }) => path);
  // A hidden path itself may be looked at, or `ls` and `git status` would trip over it.
  const onTheWay = new Set([
    ...visible.flatMap(ancestorsOf),
    ...view.links.map(({ path }) => path),
    ...view.rules.keys(),
  ]);
  const sockets = places.filter(({ access }) => access === "write").map(({ path }) => subpath(path));
  const lines = [
    BASE,
    ...rules.map(({ path, access }) => RULES[access](subpath(path))),
    ...[...onTheWay].map((path) => `(allow file-read-metadata ${literal(path)})`),
    ...view.guards.map(({ path }) => `(deny file-write* ${subpath(path)})`),
    ...[...pinnedFolders(view), ...view.rules.keys()].map((path) => `(deny file-write-unlink ${literal(path)})`),
    "(allow system-socket (socket-domain AF_UNIX))",
    ...sockets.map((filter) => `(allow network-bind network-inbound network-outbound ${filter})`),
    ...(proxyPort === undefined
      ? []
      : [
          ...[proxyPort, ...machinePorts].map(connectTo),
          ...ports.flatMap((port) => [listenOn(port), connectTo(port)]),
        ]),
  ];
  return `${lines.join("\n")}\n`;
}

const RULES = {
  write: (filter: string) => `(allow file-read* file-write* file-link ${filter})`,
  // A hard link would be a second name for the file, under a laxer rule.
  read: (filter: string) => `(allow file-read* ${filter})\n(deny file-write* file-link ${filter})`,
  hidden: (filter: string) => `(deny file-read* file-write* file-link ${filter})`,
};

const connectTo = (port: number) => `(allow network-outbound (remote tcp "localhost:${port}"))`;
const listenOn = (port: number) => `(allow network-bind network-inbound (local tcp "localhost:${port}"))`;
const subpath = (path: string) => `(subpath ${quote(path)})`;
const literal = (path: string) => `(literal ${quote(path)})`;

/** A job chooses the names of files, and so part of this text. */
function quote(text: string): string {
  const spell = (character: string) =>
    /["\\]/.test(character) ? `\\${character}` : `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`;
  return `"${text.replace(/["\\]|[^ -~\u0080-\uffff]/g, spell)}"`;
}
