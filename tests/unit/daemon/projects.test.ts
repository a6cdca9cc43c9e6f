import { mkdirSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { findProjects } from "../../../daemon/projects/search.ts";
import { scratchFolder } from "./scratch.ts";

/** Each file is older than the one before it. */
function workspaceWith(...files) {
  const root = scratchFolder();
  for (const file of files) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), "");
  }
  for (const [at, file] of files.entries())
    for (let path = join(root, file); path !== root; path = dirname(path)) utimesSync(path, 1e6 - at, 1e6 - at);
  return root;
}
const search = (root, more = {}) =>
  findProjects({ workspaces: [root], closed: [], userHome: "/nobody", hidden: [], ...more });
const foldersIn = (root, more = {}) => search(root, more).projects.map(({ folder }) => folder);

test("repositories and other projects are found at any usual depth, the most recently used first", () => {
  const root = workspaceWith(
    ...["notes/todo", "shop/.git/index", "go/src/host/acme/kit/.git/HEAD", "tree/.git", "web/site/package.json"],
    ...["shop/vendor/lib/.git/HEAD", "web/site/part/package.json", "node_modules/x/package.json", ".cache/y/.git"],
  );
  utimesSync(join(root, "tree/.git"), 2e6, 2e6);
  utimesSync(join(root, "tree"), 2e6, 2e6);
  expect(foldersIn(root)).toEqual(["tree", "shop", "go/src/host/acme/kit", "web/site", "notes", "go", "web"]);
  expect(search(root).watched).not.toContain(join(root, "shop"));
  expect(foldersIn(join(root, "shop"))).toEqual(["", "vendor/lib"]);
});

test("nothing is named that the policy or the profile hides, or that a link leads to", () => {
  const state = ["state/daemon/identity.json", "state/daemon/keepers", "state/folders/t/shop/.git"];
  const root = workspaceWith("shop/.git", "payroll/.git", "secret/plan/.git", "closed/x/.git", ...state);
  symlinkSync(workspaceWith(".git"), join(root, "link"));
  const rules = { hidden: ["payroll", "/secret/"], closed: [join(root, "closed")] };
  expect(foldersIn(root, rules)).toEqual(["shop"]);
  expect(foldersIn(root, { ...rules, workspaces: [root, join(root, "secret"), join(root, "closed/x")] })).toEqual([
    "shop",
  ]);
});
