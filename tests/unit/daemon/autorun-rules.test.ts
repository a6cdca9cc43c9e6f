import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ALONE_GLOBS, IN_FOLDER_GLOBS } from "../../../daemon/policy/autorun-files.ts";
import { isRefusedOnMac, mainFolders } from "../../../daemon/sandbox/autorun-folders.ts";
import { seatbeltProfile } from "../../../daemon/sandbox/macos/seatbelt-profile.ts";
import { submodulesIn } from "../../../daemon/sandbox/view/git-index.ts";
import { deciderFor } from "./seatbelt-reader.ts";

const W = "/Users/me/w [1]";
const rules = new Map([
  [W, { path: W, access: "write", isFolder: true }],
  ...["shop/.git/config", "shop/web/.npmrc", "shop/.husky/pre-commit", "shop/dist/.env"].map((name) => [
    `${W}/${name}`,
    { path: `${W}/${name}`, access: "read" },
  ]),
]);
const missing = [`${W}/shop/mine.cfg`];
const view = { rules, links: [], guards: [], autorun: { stamps: new Map(), missing } };
const cwd = `${W}/papers`;
const profile = seatbeltProfile({ view, cwd, places: [], ports: [], proxyPort: undefined });
const decide = deciderFor(profile);
const isOwners = (name) => isRefusedOnMac(`${W}/${name}`, mainFolders(view, cwd), missing);

test
  .skipIf(process.platform === "win32")
  .each([
    ...["shop/.envrc", "shop/.ENVRC", "shop/.idea", "shop/web/.vscode", "papers/.idea", ".envrc", "shop/mine.cfg"],
    ...["shop/.claude/settings.local.json", "shop/.cargo/config.toml", "shop/.husky/pre-push"],
  ])("on macOS a job can't make %s, so a new one there is the owner's", (name) => {
  expect(decide("file-write-create", `${W}/${name}`)).toBe("EPERM");
  expect(isOwners(name)).toBe(true);
});

test
  .skipIf(process.platform === "win32")
  .each([
    ...["fresh/.envrc", "fresh/.vscode/tasks.json", "shop/packages/new/.vscode", "shop/node_modules/x/.npmrc"],
    ...["shop/dist/.npmrc", "shop/.husky/_", "shop/.yarn", "shop/.yarn/cache", "shop/.github/workflows", "shop/aenvrc"],
    ...["shop/.claude/worktrees", "shop/.git/index"],
  ])("on macOS a job can still make %s, which is then not taken for the owner's", (name) => {
  expect(decide("file-write-create", `${W}/${name}`)).toBe("allow");
  expect(isOwners(name)).toBe(false);
});

test.skipIf(process.platform === "win32")("on macOS no job can bring in a file that is taken for the owner's", () => {
  const names = [...ALONE_GLOBS, ...IN_FOLDER_GLOBS].map((glob) => glob.replaceAll("*", "x"));
  for (const name of ["papers", "shop", "shop/web"].flatMap((folder) => names.map((name) => `${folder}/${name}`))) {
    expect([name, decide("file-write-create", `${W}/${name}`)]).toEqual([name, "EPERM"]);
    const folder = `${W}/${name.replace(/\/[^/]*$/, "")}`;
    const canSwap = ["file-write-unlink", "file-write-create"].every(
      (operation) => decide(operation, folder) === "allow",
    );
    expect([name, isOwners(name)]).toEqual([name, !canSwap]);
  }
  for (const [text] of profile.matchAll(/"[^"]*"/g)) expect(text.length).toBeLessThan(1000);
  expect(profile).not.toContain("(?");
});

test.each([
  ["sha1", "--index-version 2"],
  ["sha1", "--skip-worktree a/file"],
  ["sha256", "--index-version 4"],
  ["sha1", "--split-index"],
])("submodules are read from a %s index after update-index %s", (format, change) => {
  const cwd = mkdtempSync(join(tmpdir(), "farhand-index-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const git = (line) => execFileSync("git", line.split(" "), { cwd });
  const add = (mode, name) =>
    git(`update-index --add --cacheinfo ${mode},${"1".repeat(format === "sha1" ? 40 : 64)},${name}`);
  git(`init -q --object-format=${format}`);
  for (const name of ["a/file", `a/${"long".repeat(50)}`, "node_a", "z"]) add(100644, name);
  add(160000, "node_modules/é");
  git(`update-index ${change}`);
  expect(submodulesIn(join(cwd, ".git/index"))).toEqual(["node_modules/é"]);
  add(160000, "z");
  expect(submodulesIn(join(cwd, ".git/index"))).toContain("z");
});
