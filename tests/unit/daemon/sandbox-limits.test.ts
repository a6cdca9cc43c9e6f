import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { hiddenTest } from "../../../daemon/policy/hidden-names.ts";
import { fitView } from "../../../daemon/sandbox/view/fit-view.ts";
import { LargeFolders } from "../../../daemon/sandbox/view/large-folders.ts";
import { ancestorsOf, pinnedFolders, ruleAt } from "../../../daemon/sandbox/view/view.ts";
import { WorkspaceScan } from "../../../daemon/sandbox/view/workspace-scan.ts";
import { scratchFolder } from "./scratch.ts";

const numbered = (count, name) => Array.from({ length: count }, (_, index) => name(index));
const dataSet = (folder) => numbered(400, (index) => `${folder}/${index % 20}/${index}/`);

/** A path that ends in "/" is a folder. The search may weigh 300. */
function workspaceWith(paths) {
  const root = scratchFolder();
  for (const path of paths) {
    mkdirSync(join(root, path.endsWith("/") ? path : dirname(path)), { recursive: true });
    if (!path.endsWith("/")) writeFileSync(join(root, path), "");
  }
  const isHidden = vi.fn(hiddenTest([".env", "vault/"]));
  const newScan = () => new WorkspaceScan({ root, isHidden, userHome: "/none", skipped: [] }, 300);
  const short = (path) => path.slice(root.length + 1);
  function search(favoured = [], large = undefined) {
    const inRoot = favoured.map((path) => join(root, path));
    const { findings, tooLarge } = newScan().run(inRoot, large);
    return { found: findings.map(({ path }) => short(path)).sort(), tooLarge: tooLarge.map(short).sort() };
  }
  return { root, search, isHidden };
}

test.each([
  ["beside a project", dataSet("data"), ["data"]],
  ["inside a repository", dataSet("org/app/fixtures"), ["org/app/fixtures"]],
  ["with one level", numbered(400, (index) => `org/flat/${index}/`), ["org/flat"]],
  ["and a second one", [...dataSet("data"), ...dataSet("org/more")], ["data", "org/more"]],
])("a search closes only a data set %s, and finds what is deep in the rest", (_name, folders, tooLarge) => {
  const { search } = workspaceWith([...folders, "org/app/.git/", "org/app/a/b/c/d/e/.env"]);
  expect(search()).toEqual({ found: ["org/app/.git", "org/app/a/b/c/d/e/.env"], tooLarge });
});

test("a job's own part of a data set is searched, unless a hidden folder holds it", () => {
  const { search } = workspaceWith([...dataSet("data"), "data/3/3/.env", "data/vault/inner/.env"]);
  expect(search(["data/3"])).toEqual({ found: ["data/3/3/.env"], tooLarge: ["data"] });
  expect(search(["data/vault/inner"])).toEqual({ found: ["data/vault"], tooLarge: ["data"] });
});

test("a link with a hidden name still counts when its folder is closed", () => {
  const { root, search } = workspaceWith(dataSet("data"));
  symlinkSync("../target", join(root, "data/.env"));
  expect(search()).toEqual({ found: ["data/.env"], tooLarge: ["data"] });
});

test("a data set is counted again only for a narrower search, after a change, or after ten minutes", async () => {
  const { root, search, isHidden } = workspaceWith(dataSet("app/data"));
  const file = join(scratchFolder(), "large.json");
  const counts = (favoured) => {
    isHidden.mockClear();
    expect(search(favoured, new LargeFolders(file)).tooLarge).toEqual(["app/data"]);
    return isHidden.mock.calls.length > 20;
  };
  expect([counts([]), counts([]), counts(["app"]), counts(["app"])]).toEqual([true, false, true, false]);
  let added = 0;
  await expect.poll(() => mkdirSync(join(root, `app/data/new-${added++}`)) ?? counts([])).toBe(true);
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 601_000 });
  onTestFinished(() => void vi.useRealTimers());
  expect([counts([]), counts([])]).toEqual([true, false]);
});

function viewOf({ repositories = [], hidden = [], root = {} }) {
  const rules = [
    { path: "/etc", access: "read", why: "system" },
    ...numbered(8, (index) => ({ path: `/etc/private/${index}`, access: "hidden", why: "secret" })),
    { path: "/w", access: "write", why: "workspace", ...root },
    ...repositories.flatMap((path) =>
      ["config", "hooks"].map((name) => ({ path: `${path}/.git/${name}`, access: "read", why: "runs-outside" })),
    ),
    ...hidden.map((path) => ({ path, access: "hidden", why: "secret" })),
  ].sort((a, b) => (a.path < b.path ? -1 : 1));
  const guards = repositories.map((path) => ({ path: `${path}/.git/commondir`, folder: `${path}/.git` }));
  return { rules: new Map(rules.map((rule) => [rule.path, rule])), links: [], guards };
}

const fit = (view, limits = {}) =>
  fitView(view, { tooLarge: [], favoured: [], roots: ["/w"], maxCovers: 100, ...limits });
const accessIn = (view, paths) => paths.map((path) => ruleAt(view.rules, path)?.access);

test("a view within the limit is left as it is", () => {
  const view = viewOf({ repositories: numbered(24, (index) => `/w/${index}`) });
  expect(fit(view, { favoured: ["/w/3"] })).toEqual(view);
});

test("a folder of too many hidden files is hidden whole, and its repository stays writable", () => {
  const view = fit(viewOf({ repositories: ["/w/app"], hidden: numbered(300, (index) => `/w/app/keys/${index}`) }));
  expect(accessIn(view, ["/w/app/keys/plain", "/w/app/.git/index", "/w/new"])).toEqual(["hidden", "write", "write"]);
});

test("too many repositories become read-only, but not the job's own, and not the rest of the workspace", () => {
  for (const count of [30, 300]) {
    const repositories = numbered(count, (index) => `/w/org/${index}`);
    const view = fit(viewOf({ repositories, hidden: ["/w/org/0/.env"] }), { favoured: ["/w/org/1"] });
    const paths = ["/w/org/0/a", "/w/org/0/.env", "/w/org/1/a", "/w/org/1/.git/config", "/w/new", "/etc/private/open"];
    expect(accessIn(view, paths)).toEqual(["read", "hidden", "write", "read", "write", "read"]);
  }
});

test("git can't commit while a folder of its checkout looks emptied", () => {
  const limits = { tooLarge: ["/w/a/data"], checkout: { top: "/w/a", gitFolder: "/w/a/.git" } };
  const accessFrom = (start) =>
    accessIn(fit(viewOf({ repositories: ["/w/a"] }), { ...limits, favoured: [start, "/w/a"] }), [start, "/w/a/.git"]);
  expect(accessFrom("/w/a/data/part")).toEqual(["write", "read"]);
  expect(accessFrom("/w/a")).toEqual(["write", "write"]);
});

test("nothing in a clone is made read-only, which would show the owner's folder", () => {
  const hidden = numbered(300, (index) => `/w/target/${index}/a.key`);
  const view = fit(viewOf({ hidden, root: { source: "/clone" } }), { roots: [] });
  expect(accessIn(view, ["/w/target/plain", "/w/src"])).toEqual(["hidden", "write"]);
});

test("closing parts never opens a path, always hides what wasn't searched, and always meets the limit", () => {
  const folder = fc.array(fc.constantFrom(..."abcdefgh"), { maxLength: 3 }).map((names) => ["/w", ...names].join("/"));
  const folders = (maxLength) => fc.uniqueArray(folder, { maxLength, size: "max" });
  const order = ["write", "read", "hidden"];
  fc.assert(
    fc.property(folders(80), folders(80), folders(2), folders(2), (repositories, secretive, tooLarge, favoured) => {
      const whole = viewOf({ repositories, hidden: secretive.map((path) => `${path}/.env`) });
      const view = fit(whole, { tooLarge, favoured, maxCovers: 20 });
      const strictness = ({ rules }, path) => order.indexOf(ruleAt(rules, path).access);
      const paths = [...whole.rules.keys(), ...view.rules.keys()];
      expect(paths.filter((path) => strictness(view, path) < strictness(whole, path))).toEqual([]);
      for (const path of [...repositories, ...secretive, ...tooLarge]) {
        const nearest = [path, ...ancestorsOf(path)].find((step) => [...tooLarge, ...favoured].includes(step));
        if (tooLarge.includes(nearest)) expect(accessIn(view, [`${path}/file`])).toEqual(["hidden"]);
      }
      const writableGuards = whole.guards.filter(({ path }) => strictness(view, path) === 0);
      expect(view.guards).toEqual(writableGuards);
      // The system's rules and the pins above the favoured folders come on top of the two limits.
      expect(view.rules.size + pinnedFolders(view).length).toBeLessThanOrEqual(2 * 20 + 9 + 6);
    }),
    { seed: 1, numRuns: 200 },
  );
});
