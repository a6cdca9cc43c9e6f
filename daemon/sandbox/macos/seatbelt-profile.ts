/** Compiles a view into a Seatbelt profile. Pure: it looks at no file. system-rules.ts says which rule wins. */
import { dirname } from "node:path";
import { mainFolders } from "../autorun-folders.ts";
import { type Access, ancestorsOf, type Place, pinnedFolders, ruleAt, type View } from "../view/view.ts";
import { autorunRules } from "./autorun-rules.ts";
import { SYSTEM_RULES, TRUST_SERVICE } from "./system-rules.ts";

interface Layout {
  view: View;
  places: Place[];
  /** The folder where the job starts. */
  cwd: string;
  /** The link by which the job reaches its temporary folder. Everything else in the link's folder is other jobs'. */
  tmpLink?: string | undefined;
  /** The loopback ports that the job may listen on and connect to. */
  ports: number[];
  /** The loopback ports that the job may only connect to. */
  machinePorts?: number[];
  /** Undefined for a job with no network. */
  proxyPort: number | undefined;
  trustService?: boolean;
  anyPort?: boolean;
}

export function seatbeltProfile(layout: Layout): string {
  return `${[...SYSTEM_RULES, ...fileRules(layout), ...networkRules(layout)].join("\n")}\n`;
}

function fileRules({ view, places, tmpLink, cwd }: Layout): string[] {
  const ofOtherJobs = tmpLink ? [{ path: dirname(tmpLink), access: "hidden" as const }] : [];
  // Farhand's own folders lie inside hidden ones, so they come last.
  const rules = [...view.rules.values(), ...ofOtherJobs, ...places];
  const links = [...view.links.map(({ path }) => path), ...(tmpLink ? [tmpLink] : [])];
  const visible = rules.flatMap(({ path, access }) => (access === "hidden" ? [] : path));
  const byPath = new Map(rules.map((rule) => [rule.path, rule]));
  const isClosed = (path: string) => (ruleAt(byPath, path)?.access ?? "hidden") === "hidden";
  const onTheWay = [...new Set([...visible, ...links].flatMap(ancestorsOf))].filter(isClosed);
  const hidden = [...view.rules.keys()].filter(isClosed);
  const closed = [...new Set([...onTheWay, ...hidden])].filter((path) => path !== "/");
  const main = mainFolders(view, cwd);
  const writable = rules.flatMap(({ path, access }) => (access === "write" ? path : []));
  const pinned = [...new Set([...pinnedFolders(view), ...writable, ...main])];
  const missing = [...view.guards.map(({ path }) => path), ...(view.autorun?.missing ?? [])];
  return [
    ...rules.flatMap((rule) => RULES["canEnter" in rule ? "unsearched" : rule.access](subpath(rule.path))),
    // The closed paths themselves must not look absent. Bundlers would give up at such a folder, and git would treat
    // such a file as deleted.
    ...closed.map((path) => `(deny file-read* ${literal(path)})`),
    // Resolving a path reads the metadata of each component. That of hidden paths is readable too, or `ls` and `git
    // status` would fail.
    ...[...closed, ...links].map((path) => `(allow file-read-metadata ${literal(path)})`),
    // A protected path that is missing can't be made.
    ...missing.map((path) => `(deny file-write* ${subpath(path)})`),
    ...autorunRules(main.map(quote)),
    // Rules go by path, so a rename would take a file out of its rule. And the keeper writes in its own folders, which
    // a job must not swap for links.
    ...pinned.map((path) => `(deny file-write-unlink ${literal(path)})`),
    // The keeper's own sockets, such as the SSH agent's.
    ...places.flatMap(({ path, connects }) => (connects ? `(allow network-outbound ${subpath(path)})` : [])),
  ];
}

/** A job may use Unix sockets where it may write. The search of a workspace hides those that are the owner's. */
const RULES: Record<Access | "unsearched", (filter: string) => string[]> = {
  write: (filter) => [
    `(allow file-read* file-write* file-link ${filter})`,
    `(allow network-bind network-inbound network-outbound ${filter})`,
  ],
  // A hard link would be a second name for the file, under a laxer rule.
  read: (filter) => [`(allow file-read* ${filter})`, `(deny file-write* file-link ${filter})`],
  // What a hidden folder holds looks absent, as on Linux.
  hidden: (filter) => [`(deny file-read* (with errno ENOENT) ${filter})`, ...noChanges(filter)],
  // A folder that is hidden for its size must not look absent, or git would treat its files as deleted.
  unsearched: (filter) => [`(deny file-read* ${filter})`, ...noChanges(filter)],
};

const noChanges = (filter: string) => [`(deny file-write* file-link ${filter})`, `(deny network-outbound ${filter})`];

function networkRules({ proxyPort, ports, machinePorts = [], trustService, anyPort }: Layout): string[] {
  if (proxyPort === undefined) return [];
  return [
    // The proxy is the only way out. The policy lists the machine's ports.
    ...[proxyPort, ...machinePorts].map(connectTo),
    // Seatbelt takes one port or all of them, and no range.
    ...(anyPort ? ["*"] : ports).flatMap((port) => [listenOn(port), connectTo(port)]),
    ...(trustService ? [TRUST_SERVICE] : []),
  ];
}

const connectTo = (port: number | string) => `(allow network-outbound (remote tcp "localhost:${port}"))`;
const listenOn = (port: number | string) => `(allow network-bind network-inbound (local tcp "localhost:${port}"))`;
const subpath = (path: string) => `(subpath ${quote(path)})`;
const literal = (path: string) => `(literal ${quote(path)})`;

/** A job chooses the names of files, and so part of this text. */
function quote(text: string): string {
  const spell = (character: string) =>
    /["\\]/.test(character) ? `\\${character}` : `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`;
  return `"${text.replace(/["\\]|[^ -~\u0080-\uffff]/g, spell)}"`;
}
