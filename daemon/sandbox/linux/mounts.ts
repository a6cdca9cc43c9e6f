/** Compiles a view into bubblewrap's arguments. Pure: it looks at no file. */
import { dirname } from "node:path";
import { Problem } from "../../../common/problem.ts";
import { ancestorsOf, type Place, pinnedFolders, type Rule, ruleAt, type View } from "../view/view.ts";

/** bubblewrap takes 9,000 arguments, and slows with the square of its mounts. */
const MAX_MOUNTS = 2000;
const PINS = "/run/farhand/.pins";

export interface MountPlan {
  args: string[];
  /** What must be found in the finished sandbox: a mount at each path, of that source if one is given. */
  expected: { path: string; source?: string }[];
}

interface Layout {
  view: View;
  /** The scope's /tmp among them. */
  places: Place[];
  userHome: string;
  /** The unreadable file to show in place of a hidden one. */
  standInFor(rule: Rule): string;
}

interface Mount {
  path: string;
  args: string[];
  source?: string;
  /** Made read-only last, once the mount points inside it exist. */
  sealed?: boolean;
}

export function planMounts(layout: Layout): MountPlan {
  const { view } = layout;
  const mounts = [...scaffolding(layout), ...[...view.rules.values()].map((rule) => mountOf(rule, layout))];
  // Stable, so a rule for the same path as a piece of scaffolding covers it.
  mounts.sort((a, b) => ancestorsOf(a.path).length - ancestorsOf(b.path).length);
  const pins = pinMounts(view);
  if (mounts.length + pins.length > MAX_MOUNTS) {
    throw new Problem(
      `The workspaces hold more hidden files and repositories than a sandbox can cover (${MAX_MOUNTS} mounts).`,
      "The machine's owner can name narrower workspaces in policy.toml, or hide whole folders there.",
    );
  }
  // One directly in the scope's /tmp would still be there for the next job, and older bubblewraps then fail.
  const links = view.links.filter(
    ({ path }) => dirname(path) !== "/tmp" && !mounts.some((mount) => mount.path === path),
  );
  return {
    args: [
      ...["--dev", "/dev", "--proc", "/proc"],
      ...mounts.flatMap(({ args }) => args),
      ...links.flatMap(({ path, target }) => ["--symlink", target, path]),
      ...pins.flatMap(({ args }) => args),
      ...mounts.flatMap(({ path, sealed }) => (sealed ? ["--remount-ro", path] : [])),
      ...["--remount-ro", "/"],
    ],
    expected: [...mounts, ...pins].map(({ path, source }) => ({ path, source })),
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
  return rule.isFolder ? emptyFolder(rule.path, true) : bind(standInFor(rule), rule.path, "read");
}

function scaffolding({ view, places, userHome }: Layout): Mount[] {
  const isAbsent = (path: string) => path !== "/" && !ruleAt(view.rules, path);
  const own = places.map(({ source, path, access }) => bind(source, path, access));
  // Programs expect to write in the home folder. This one starts empty and ends with the job.
  const folders = [userHome, "/var/tmp"].filter((path) => isAbsent(path) && path !== "/tmp");
  // Mount points must not be made in the scope's /tmp, where an earlier job could have left a link in their way.
  const inTmp = [...view.rules.keys(), ...[...view.links, ...places].map(({ path }) => path), userHome].flatMap(
    (path) => /^\/tmp\/[^/]+(?=\/)/.exec(path) ?? [],
  );
  // What a job wrote beside a clone would end with the job, so it must fail instead.
  const aroundClone = [...view.rules.values()].flatMap(({ path, source }) => (source ? dirname(path) : []));
  const frames = [...new Set([...inTmp, ...aroundClone])].filter(
    (path) => isAbsent(path) && path !== "/tmp" && !folders.includes(path),
  );
  return [...own, ...frames.map((path) => emptyFolder(path, true)), ...folders.map((path) => emptyFolder(path))];
}

/**
 * A folder can't be renamed or removed while anything is mounted on it, even by way of another mount of its disk. So the
 * pins go on a second mount that is then covered: on the first, they would make every move out of the folder a copy.
 */
function pinMounts(view: View): Mount[] {
  const pinned = pinnedFolders(view).reverse();
  const roots = [...new Set(pinned.map((folder) => ruleAt(view.rules, folder)))].flatMap((rule) => rule?.path ?? []);
  const mounts = roots.flatMap((root, index) => [
    bind(view.rules.get(root)?.source ?? root, `${PINS}/${index}`, "write"),
    ...pinned
      .filter((folder) => ruleAt(view.rules, folder)?.path === root)
      .map((folder) => emptyFolder(`${PINS}/${index}${folder.slice(root.length)}`)),
  ]);
  return mounts.length > 0 ? [...mounts, emptyFolder(PINS)] : [];
}
