/** Compiles a view into bubblewrap's arguments and a table for `mount`. Pure: it looks at no file. */

import { basename, dirname, join } from "node:path";
import { Problem } from "../../../common/problem.ts";
import { hasRawBytes } from "../../policy/raw-path.ts";
import { ancestorsOf, type Place, pinnedFolders, type Rule, ruleAt, type View } from "../view/view.ts";

/** bubblewrap accepts at most 9,000 arguments, and its time is quadratic in the number of mounts. */
const MAX_MOUNTS = 2000;
/** bubblewrap makes this many in less time than it takes to start `mount`. */
const FEW_COVERS = 32;
/** The folder that holds the sources for `mount`. No job can see into it. */
const WORKSHOP = "/run/farhand/.covers";
/** Distinguishes the empty folders that `mount` makes from a tmpfs that the owner has at the same path. */
const COVER_LABEL = "farhand-cover";
export const COVER_FILES = `${WORKSHOP}/files`;

export interface MountPlan {
  args: string[];
  /** The lines of the table that `mount` adds afterwards, as the fields of an fstab. */
  covers: string[][];
  /** Protected links. Each is mounted on itself, so that no job can remove or replace it. */
  links: string[];
  /** The mounts that the finished sandbox must have. Each must match its path and any other fields that are set. */
  expected: { path: string; source?: string | undefined; label?: string | undefined; readOnly?: boolean }[];
}

interface Layout {
  view: View;
  /** Includes the scope's /tmp. */
  places: Place[];
  userHome: string;
  /** The keeper's folder of stand-ins and tables. */
  coverFolder: string;
  /** bubblewrap's arguments for devices that take the place of the machine's. */
  devices?: string[];
  /** The unreadable file in that folder to show in place of a hidden one. */
  standInFor(rule: Rule): string;
}

interface Mount {
  path: string;
  args: string[];
  source?: string;
  /** Made read-only last, once the mount points inside it exist. */
  sealed?: boolean;
}

interface Cover {
  path: string;
  source?: string;
  label?: string;
  fields: [source: string, path: string, type: string, options: string];
}

export function planMounts(layout: Layout): MountPlan {
  const { view } = layout;
  const { rules, mirrors, covers } = planCovers(layout);
  const mounts = [...scaffolding(layout), ...rules.map((rule) => mountOf(rule, layout))];
  // The sort is stable, so a rule is mounted over scaffolding that has the same path.
  mounts.sort((a, b) => ancestorsOf(a.path).length - ancestorsOf(b.path).length);
  if (mounts.length + mirrors.length > MAX_MOUNTS) {
    throw new Problem(
      `The workspaces and the sandbox profile name more folders than a sandbox can hold (${MAX_MOUNTS} mounts).`,
      "The machine's owner can name fewer, larger folders in policy.toml and in the profile.",
    );
  }
  // Skip links directly in the scope's /tmp. They would still exist for the next job, and older bubblewraps then fail.
  const links = view.links.filter(
    ({ path }) => dirname(path) !== "/tmp" && !mounts.some((mount) => mount.path === path),
  );
  const protectedLinks = view.guards.flatMap(({ path, target }) => (target === undefined ? [] : path));
  return {
    args: [
      ...["--dev", "/dev", ...(layout.devices ?? []), "--proc", "/proc"],
      ...mounts.flatMap(({ args }) => args),
      ...links.flatMap(({ path, target }) => ["--symlink", target, path]),
      ...mirrors.flatMap(({ args }) => args),
      ...mounts.flatMap(({ path, sealed }) => (sealed ? ["--remount-ro", path] : [])),
      ...["--remount-ro", "/"],
    ],
    // `mount --all` skips a line if the owner has a similar mount at that path. It compares paths as text, so the
    // prefix "/." prevents that.
    covers: covers.map(({ fields: [source, path, ...rest] }) => [source, `/.${path}`, ...rest]),
    links: protectedLinks,
    expected: [
      ...protectedLinks.map((path) => ({ path })),
      ...[...mounts, ...mirrors].map(({ path, source }) => ({ path, source })),
      ...covers.map(({ path, source, label }) => ({ path, source, label, readOnly: true })),
    ],
  };
}

const emptyFolder = (path: string, sealed = false): Mount => ({ path, args: ["--tmpfs", path], sealed });

const bind = (source: string, path: string, access: string): Mount => ({
  path,
  source,
  args: [access === "write" ? "--bind" : "--ro-bind", source, path],
});

function mountOf(rule: Rule, { standInFor }: Layout): Mount {
  if (rule.access !== "hidden") return bind(rule.source ?? rule.path, rule.path, rule.access);
  if (!rule.isFolder) return bind(standInFor(rule), rule.path, "read");
  const [mount, mode] = [emptyFolder(rule.path, true), modeOf(rule)];
  return mode ? { ...mount, args: ["--perms", mode, ...mount.args] } : mount;
}

/** Undefined for a hidden folder that just looks empty. */
const modeOf = ({ canEnter }: Rule) => (canEnter === undefined ? undefined : canEnter ? "0111" : "0000");

function scaffolding({ view, places, userHome }: Layout): Mount[] {
  const isAbsent = (path: string) => path !== "/" && !ruleAt(view.rules, path);
  const own = places.map(({ source, path, access }) => bind(source, path, access));
  // Programs expect to write in the home folder. This one starts empty and ends with the job.
  const folders = [userHome, "/var/tmp"].filter((path) => isAbsent(path) && path !== "/tmp");
  // Mount points must not be made in the scope's /tmp, where an earlier job could have left a link in their way.
  const inTmp = [...view.rules.keys(), ...[...view.links, ...places].map(({ path }) => path), userHome].flatMap(
    (path) => /^\/tmp\/[^/]+(?=\/)/.exec(path) ?? [],
  );
  // The clone's parent folder is read-only. A file written there would vanish with the job, so the write must fail
  // instead.
  const aroundClone = [...view.rules.values()].flatMap(({ path, source }) => (source ? dirname(path) : []));
  const frames = [...new Set([...inTmp, ...aroundClone])].filter(
    (path) => isAbsent(path) && path !== "/tmp" && !folders.includes(path),
  );
  return [...own, ...frames.map((path) => emptyFolder(path, true)), ...folders.map((path) => emptyFolder(path))];
}

/**
 * The rules that `mount` may add, grouped by the enclosing rule that bubblewrap mounts. bubblewrap mounts every rule
 * that grants access. It also mounts the rules above such a rule, because mounting those later would bury it.
 */
function coversByRoot({ view, places }: Layout): Map<Rule, Rule[]> {
  const { rules, links } = view;
  const narrows = ({ path, access, source }: Rule) => {
    const around = ruleAt(rules, dirname(path))?.access;
    return (
      !source &&
      (access === "hidden" ? around === "write" || around === "read" : around === "write" && access === "read")
    );
  };
  const given = [...[...rules.values()].filter((rule) => !narrows(rule)), ...places, ...links];
  const early = new Set(given.flatMap(({ path }) => [path, ...ancestorsOf(path)]));
  const roots = new Map([...rules].filter(([path]) => early.has(path)));
  const covers = new Map([...roots.values()].map((root): [Rule, Rule[]] => [root, []]));
  for (const rule of rules.values()) {
    const root = early.has(rule.path) ? undefined : ruleAt(roots, rule.path);
    if (root) covers.get(root)?.push(rule);
  }
  return covers;
}

/**
 * The mounts that `mount` adds inside one rule's folder. Their source is `mirror`, a second, read-only mount of that
 * folder, so they are read-only from the start. "Pins" are mounts that stop a folder from being renamed or removed.
 * They go on the mirror too, because a pin works through any mount of the same disk. On the main mount, a pin would
 * turn every move out of the folder into a copy.
 */
function coversIn(root: Rule, mirror: string, rules: Rule[], pinned: string[], { standInFor }: Layout) {
  const mirrored = (path: string) => mirror + path.slice(root.path.length);
  const coverOf = (rule: Rule): Cover => {
    const { path, access, isFolder } = rule;
    if (access === "read") return { path, source: path, fields: [mirrored(path), path, "none", "rbind"] };
    if (isFolder) return sealedFolder(path, modeOf(rule));
    const source = standInFor(rule);
    return { path, source, fields: [join(COVER_FILES, basename(source)), path, "none", "rbind"] };
  };
  // Any folder would do as a pin.
  const pinOf = (folder: string): Cover => ({
    path: mirrored(folder),
    fields: [COVER_FILES, mirrored(folder), "none", "rbind"],
  });
  return {
    mirror: bind(root.source ?? root.path, mirror, "read"),
    covers: [...rules.map(coverOf), ...pinned.toReversed().map(pinOf)],
  };
}

const sealedFolder = (path: string, mode = "0755"): Cover => ({
  path,
  label: COVER_LABEL,
  fields: [COVER_LABEL, path, "tmpfs", `ro,nosuid,nodev,mode=${mode}`],
});

/** Splits the view's rules between bubblewrap and `mount`. */
function planCovers(layout: Layout): { rules: Rule[]; mirrors: Mount[]; covers: Cover[] } {
  const { view, coverFolder } = layout;
  const pinned = pinnedFolders(view).map((path) => ({ path, root: ruleAt(view.rules, path) }));
  const rules: Rule[] = [];
  const groups: ReturnType<typeof coversIn>[] = [];
  for (const [root, inner] of coversByRoot(layout)) {
    const pins = pinned.flatMap((pin) => (pin.root === root ? pin.path : []));
    // Node can give a program only arguments that are UTF-8.
    const isFew = pins.length === 0 && inner.length <= FEW_COVERS && !inner.some(({ path }) => hasRawBytes(path));
    rules.push(root, ...(isFew ? inner : []));
    if (!isFew) groups.push(coversIn(root, `${WORKSHOP}/${groups.length}`, inner, pins, layout));
  }
  if (groups.length === 0) return { rules, mirrors: [], covers: [] };
  return {
    rules,
    mirrors: [bind(coverFolder, COVER_FILES, "read"), ...groups.map(({ mirror }) => mirror)],
    // The mirrors show every hidden file, so they are covered last.
    covers: [...groups.flatMap(({ covers }) => covers), sealedFolder(WORKSHOP)],
  };
}
