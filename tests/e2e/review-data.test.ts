import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commit, edit, project, SHOP } from "../support/folder-program.ts";

const reviewOf = (task, review = {}) =>
  task.run({ compare: { kind: "FOLDER_KIND_CLONE", purpose: "PURPOSE_SHOW_SEALED", review } }, task.clone);
const byPath = ({ files }) => Object.fromEntries(files.map((file) => [file.path, file]));
const linesOf = ({ hunks = [] }) => hunks.flatMap(({ lines }) => lines);

test.runIf(process.platform === "linux")("every file is listed under its own path, whatever its name or kind", () => {
  const { taskThatDid } = project(
    `mkdir 'a b'; seq 100 200 > 'a b/old b'; seq 300 400 > plain; echo x > tool; echo x > becomes; ${SHOP}`,
  );
  const task = taskThatDid(String.raw`
    mkdir 'plan b' out; echo one > 'plan b/x.txt'; echo report > out/report.txt
    for name in 'say "hi"' $'two\nlines' 'two\nlines' $'caf\xe9' 'café' $'a\xe2\x80\xaegnp.sh'; do echo "$name" > "$name"; done
    mv 'a b/old b' 'plan b/new b'; ${edit(150, "changed", "'plan b/new b'")}; mv plain $'quo\tted'
    chmod +x tool; ln -sf /etc/passwd becomes; printf 'a\0b' > blob; rm b; touch empty
    printf 'diff --git a/fake b/fake\n@@ -1 +1 @@\n' > tricky; seq 8000 > large; mkdir .husky; echo 'make' > .husky/pre-commit`);
  const review = reviewOf(task);
  const files = byPath(review);

  expect(Object.keys(files).sort()).toEqual(
    [
      ...[
        "plan b/x.txt",
        'say "hi"',
        "two\\nlines",
        "two\\\\nlines",
        "caf\\xe9",
        "café",
        "a\\u202egnp.sh",
        "quo\\tted",
      ],
      ...[
        "plan b/new b",
        "tool",
        "becomes",
        "blob",
        "b",
        "empty",
        "tricky",
        "large",
        "out/report.txt",
        ".husky/pre-commit",
      ],
    ].sort(),
  );
  expect(files).toMatchObject({
    "plan b/new b": { status: "STATUS_RENAMED", oldPath: "a b/old b", added: 1, removed: 1 },
    "quo\\tted": { status: "STATUS_RENAMED", oldPath: "plain" },
    tool: { oldMode: "100644", newMode: "100755" },
    becomes: { status: "STATUS_CHANGED", oldMode: "100644", newMode: "120000" },
    blob: { isBinary: true },
    b: { status: "STATUS_DELETED", removed: 30 },
    large: { added: 8000, lineCount: 8000 },
    "out/report.txt": { hunks: [{ lines: ["+report"] }] },
    "caf\\xe9": { hunks: [{ lines: ["+caf\\xe9"] }] },
  });
  expect(linesOf(files.becomes)).toContain("+/etc/passwd");
  expect(review.autorun).toEqual([{ path: ".husky/pre-commit" }]);
  expect(files.large.hunks).toBeUndefined();
  const [page] = reviewOf(task, { path: "large", skip: 7000 }).files;
  expect([page.hunks[0].newStart, linesOf(page)[0], linesOf(page).length]).toEqual([7001, "+7001", 1000]);
});

test("what only the commits bring is listed too, and a hidden file's content never is", () => {
  const { taskThatDid } = project(SHOP);
  const task = taskThatDid(`echo oops > passing; echo KEY=1 > .env; ${commit("add")}
    git rm -q passing .env; ${edit(3, "three")}; git add -A
    git update-index --add --cacheinfo 160000,${"1".repeat(40)},lib; git commit -qm 'tidy up' -m 'And why.'`);
  const review = reviewOf(task);

  expect(review.commits).toMatchObject([{ message: "add", author: "Owner" }, { message: "tidy up\n\nAnd why." }]);
  expect(byPath(review)).toMatchObject({
    passing: { status: "STATUS_IN_COMMITS" },
    lib: { newMode: "160000", remarks: [expect.stringContaining("111111111111")] },
  });
  const first = reviewOf(task, { commit: review.commits[0].id });
  expect(linesOf(byPath(first).passing)).toEqual(["+oops"]);
  expect(JSON.stringify(first)).toMatch(/^(?!.*KEY=1).*\.env/);
});

test("the commits that a task builds on are listed with their files, since Accept brings them", () => {
  const { taskThatDid, sh } = project(SHOP);
  const task = taskThatDid(`mkdir .husky; echo run > .husky/pre-push; ${commit("upstream")}
    git update-ref refs/remotes/origin/next HEAD; ${edit(3, "three")}; ${commit("own")}`);
  const review = reviewOf(task);

  expect(review).toMatchObject({ commitCount: 1, autorun: [{ path: ".husky/pre-push" }] });
  expect(linesOf(reviewOf(task, { commit: review.commits[0].id }).files[0])).toEqual(["+run"]);
  task.land("accept");
  expect(sh("git diff --name-only HEAD~2")).toBe(review.files.map(({ path }) => `${path}\n`).join(""));
});

test("nothing lands but what the review showed", () => {
  const { taskThatDid, sh, shop } = project(SHOP);
  const task = taskThatDid(`${edit(3, "three")}; mkdir out; echo shown > out/report`);
  const accept = (reviewed) => task.run({ land: { mode: "MODE_ACCEPT", clone: task.clone, reviewed } }, shop);
  // As version 0.1.0 left it: the clone is only sealed when it lands.
  const unseal = () => rmSync(join(task.own, ".checkpoint", "sealed.json"));
  unseal();
  const { id } = reviewOf(task);
  sh("echo unseen > later", task.clone);

  expect(accept(id)).toMatchObject({ failed: 1, stdout: expect.stringContaining("no longer those") });
  expect(sh("git status --short --ignored")).toBe("");

  const fresh = reviewOf(task);
  expect(Object.keys(byPath(fresh))).toContain("later");
  sh("echo swapped > out/report", task.clone);
  expect(accept(fresh.id)).toMatchObject({ leftInClone: ["out/report"] });
  expect(sh("git status --short --ignored")).toBe(" M a\n?? later\n");
});

test("a file that is renamed into an autorun file is shown whole", () => {
  const { taskThatDid } = project(`echo 'echo surprise' > sample; echo old > .envrc; ${SHOP}`);
  const review = reviewOf(taskThatDid("mkdir .husky; git mv sample .husky/pre-commit; git mv .envrc unused"));

  expect(byPath(review)[".husky/pre-commit"]).toMatchObject({ status: "STATUS_RENAMED" });
  expect(review.autorun).toEqual([
    { path: ".husky/pre-commit", remark: "renamed", lines: ["echo surprise"] },
    { path: ".envrc", remark: "deleted" },
  ]);
});
