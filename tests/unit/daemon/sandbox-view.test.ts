import { existsSync, mkdirSync, readdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { readPage } from "../../../daemon/files/read.ts";
import { writeFile } from "../../../daemon/files/write.ts";
import { ALWAYS_HIDDEN } from "../../../daemon/policy/credential-files.ts";
import { hiddenTest } from "../../../daemon/policy/hidden-names.ts";
import { clearOldScopes, useScopeFolder } from "../../../daemon/sandbox/scope-folders.ts";
import { inspectRepository } from "../../../daemon/sandbox/view/repository.ts";
import { privateEntries } from "../../../daemon/sandbox/view/system-secrets.ts";
import { WorkspaceScan } from "../../../daemon/sandbox/view/workspace-scan.ts";
import { scratchFolder } from "./scratch.ts";

function folderWith(files, root = scratchFolder()) {
  for (const file of files) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), "");
  }
  return root;
}

function scanOf(root, fields = {}) {
  const scan = new WorkspaceScan({ root, isHidden: hiddenTest([".env"]), userHome: "/none", skipped: [], ...fields });
  return () =>
    scan
      .run()
      .findings.map(({ path, kind }) => `${kind} ${path.slice(root.length)}`)
      .sort();
}

test.each([
  [ALWAYS_HIDDEN, [".env", "a/.ENV.local", "a\nb/id_rsa", "tls.key"], [".env.example", "id_rsa.pub", "ca.pem", "xenv"]],
  [
    ["/top", "a/*.yml"],
    ["top", "a/b.yml"],
    ["a/top", "a/b/c.yml", "x/a/b.yml"],
  ],
  [
    ["a/**/k?y", "[a-c]+(1)"],
    ["a/key", "a/b/c/kay", "b+(1)"],
    ["a/k/y", "d+(1)"],
  ],
  [["folder/", "*.x", "!keep.x", "a/keep.x"], ["a/keep.x"], ["folder", "keep.x"]],
  [[], [], [".env"]],
])("the patterns %j hide the files %j and not %j", (patterns, hidden, shown) => {
  expect([...hidden, ...shown].filter((path) => hiddenTest(patterns)(path, false))).toEqual(hidden);
});

test("a scan lists a settled folder once, and still finds what is added to it", async () => {
  const root = folderWith(["a/b/code", "node_modules/x/.env", "s/brain/token", "s/brain/lock"]);
  // The faked clock skips the wait for the folders to settle, but the file system's own must still have moved on.
  const tick = () => statSync(folderWith(["x"])).ctimeMs;
  const made = tick();
  await expect.poll(tick).toBeGreaterThan(made);
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 60_000 });
  onTestFinished(() => void vi.useRealTimers());
  const isHidden = vi.fn(hiddenTest([".env"]));
  const run = scanOf(root, { isHidden });
  expect(run()).toEqual(["state /s"]);
  isHidden.mockClear();
  run();
  expect(isHidden).not.toHaveBeenCalled();
  folderWith(["a/b/c/.env"], root);
  expect(run()).toEqual(["secret /a/b/c/.env", "state /s"]);
});

test("a scan hides what lies too deep", () => {
  const root = folderWith([`${"d/".repeat(70)}.env`]);
  expect(scanOf(root)()).toEqual([`unlisted ${"/d".repeat(65)}`]);
});

test("a submodule's hooks and settings are protected like its parent's", () => {
  const root = folderWith([
    ".git/config",
    ".git/objects/x",
    ".git/modules/lib/a/config",
    ".git/modules/lib/a/objects/x",
  ]);
  const expected = ["config", "hooks/", "modules/lib/a/config", "modules/lib/a/hooks/"].map(
    (path) => `${root}/.git/${path}`,
  );
  expect(inspectRepository(join(root, ".git")).protect).toEqual(expect.arrayContaining(expected));
});

test("system settings that not everyone may read are found, however deep", () => {
  const root = folderWith(["passwd", "ssl/certs/ca"]);
  writeFileSync(join(root, "shadow"), "hashes", { mode: 0o640 });
  mkdirSync(join(root, "ssl/private"), { mode: 0o710 });
  expect(privateEntries(root)).toEqual([join(root, "shadow"), join(root, "ssl/private")]);
});

test("a file job does nothing once a link has replaced a folder of the path that was checked", () => {
  const root = folderWith(["outside/note"]);
  symlinkSync("outside", join(root, "checked"));
  const unseen = { record() {}, requireUnchanged() {} };
  for (const path of ["checked/note", "checked/new/note"]) {
    expect(() => writeFile(join(root, path), "x", unseen)).toThrow(/moved or replaced/);
  }
  expect(() => readPage(join(root, "checked/note"), {}, unseen)).toThrow(/moved or replaced/);
  expect(() => readPage(join(root, "checked"), {}, unseen)).toThrow(/is a link/);
  expect(readdirSync(join(root, "outside"))).toEqual(["note"]);
});

test("a scope's /tmp is kept for a week, and only the newest hundred once they are out of use", async () => {
  const scopes = scratchFolder();
  const hoursOn = (hours) => Date.now() + hours * 60 * 60 * 1000;
  const folders = Array.from({ length: 105 }, (_, index) => useScopeFolder(scopes, `scope-${index}`));
  await clearOldScopes(scopes);
  expect(folders.filter(existsSync)).toHaveLength(105);
  await clearOldScopes(scopes, hoursOn(6 * 24));
  expect(folders.filter(existsSync)).toHaveLength(100);
  await clearOldScopes(scopes, hoursOn(8 * 24));
  expect(readdirSync(scopes)).toEqual([]);
});
