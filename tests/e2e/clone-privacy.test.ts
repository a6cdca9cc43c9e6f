import { describe, expect, test } from "vitest";
import { project } from "../support/folder-program.ts";

const COMMIT = "git add -A; git commit -qm";

describe.skipIf(process.platform === "win32")("a .env that a task makes", () => {
  const cases = [
    ["not ignored", "touch a", ""],
    ["ignored", "echo .env > .gitignore", ""],
    ["committed by the task", "echo .env > .gitignore", "git add -f .env; git commit -qm env"],
  ];
  test.each(process.env.THOROUGH ? cases : cases.slice(0, 1))("stays in the clone when it is %s", (_, setUp, then) => {
    for (const owners of ["echo KEY=DECOY > .env", ...(process.env.THOROUGH ? ["true"] : [])]) {
      const { sh, taskThatDid } = project(`git init -q; ${setUp}; ${COMMIT} first; ${owners}`);
      const state = () => sh("cat .env 2>&1 || true");
      const before = state();
      const { diff, land, clone } = taskThatDid(`echo KEY=new > .env; echo b > b; ${then}`);
      expect(diff()).toContain(".env");
      expect(diff()).not.toContain("DECOY");
      if (then) expect(land("accept").stdout).toContain("Its commits change hidden files");
      expect(land("accept", { withMarkers: !!then }).leftInClone).toEqual([".env"]);
      expect([state(), sh("cat b"), sh("cat .env", clone)]).toEqual([before, "b\n", "KEY=new\n"]);
      expect(land("undo").failed).toBeUndefined();
      expect(state()).toBe(before);
      expect(sh("git cat-file --batch-all-objects --batch", clone)).not.toContain("DECOY");
    }
  });
});

test.skipIf(process.platform === "win32")(
  "an outsider's clone has no branch, tag or object that was never pushed",
  () => {
    const { sh, newTask } = project(`git init -q; git init -q --bare ../remote; git remote add origin ../remote
    echo a > a; ${COMMIT} first; git tag -am one v1; git checkout -qb shared; echo b > b; ${COMMIT} second
    git push -q origin main shared; echo DECOY > b; ${COMMIT} ahead; git checkout -qb private main; echo DECOY > c
    ${COMMIT} private; git tag -am two v2; git tag light; git branch plan main; git checkout -qb work main; echo d > d; ${COMMIT} mine`);
    const { prepare, clone } = newTask();
    const given = () => ({
      refs: sh("git for-each-ref --format='%(refname:short)'", clone).trim().split("\n"),
      packs: sh(`for pack in $(find .. -path '*committed*' -name '*.idx'); do git show-index < $pack; done`, clone),
    });
    const ids = () =>
      sh("git rev-list --objects --no-object-names private shared v2 --not work --remotes").trim().split("\n");
    const refs = ["farhand/t", "main", "work", "origin/main", "origin/shared", "v1"];
    const borrow = ({ objectFolders }) => sh(`ln -sfn '${objectFolders[0]}' ../.borrowed/0/objects`, clone);
    borrow(prepare({ committedOnly: true }));
    expect(given().refs).toEqual(refs);
    sh(`git checkout -q private; echo DECOY-2 > c; ${COMMIT} more; git checkout -q work; echo e > e; ${COMMIT} later`);
    prepare({ committedOnly: true, checkout: sh("pwd").trim(), round: 1 }, clone);
    expect(given().refs).toEqual(refs);
    expect(sh("git log --format=%s; git fsck --no-dangling", clone)).toBe("later\nmine\nfirst\n");
    for (const id of ids()) expect(given().packs).not.toContain(id);
  },
);
