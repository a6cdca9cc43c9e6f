/** Random work by an owner and two tasks, then random verdicts, some of them killed. Git's own merge is the judge. */
import { expect, test } from "vitest";
import { project } from "../support/folder-program.ts";
import { sampled } from "../support/real-parts.ts";
import { seeded } from "../support/seeded.ts";

const SHOP = "git init -q; for f in a b c d; do seq -f $f%g 12 > $f; done; git add -A; git commit -qm first";
const FILES = "grep -r --exclude-dir=.git '' | sort -s -t : -k 1,1";
const STATE = `${FILES}; git rev-parse HEAD; git ls-files --stage`;

/** A shell script of random steps. Each line that it writes is unique, and starts with `who`. */
function randomWork(random, who, steps) {
  const number = (below) => Math.floor(random() * below);
  const script = Array.from({ length: steps }, () => {
    const word = `${who}${number(1e9)}`;
    const pick = `f=$(git ls-files | while read f; do [ ! -f $f ] || echo $f; done | sed -n ${1 + number(4)}p)`;
    const edit = `sed -i '${1 + number(12)}s/.*/${word}/' $f`;
    const step = [
      edit,
      edit,
      edit,
      `${edit}; git add $f`,
      `git mv $f ${word}`,
      "git rm -qf $f",
      `seq -f ${word}.%g 12 > ${word}`,
    ][number(7)];
    return `${pick}; [ -z "$f" ] || { ${step}; }; ${random() < 0.35 ? `git add -A; git commit -qm ${word} || true` : ":"}`;
  });
  return script.join("\n");
}

test.skipIf(process.platform !== "linux").for(Array.from({ length: sampled(4, 100) }, (_, seed) => seed))(
  "nothing of the owner's is lost, and a clean merge is git's own (seed %i)",
  (seed) => {
    const random = seeded(`nothing lost ${seed}`);
    const { root, shop, sh, newTask } = project(SHOP);
    /** Commits the files of a folder in the judge's repository. */
    const snapshot = (folder, parent = "") =>
      sh(
        `export GIT_DIR=${root}/judge/.git; git read-tree --empty; git --work-tree=. add -A; git commit-tree -m x ${parent && `-p ${parent}`} $(git write-tree)`,
        folder,
      ).trim();
    const gitsMerge = (ours, theirs) =>
      sh(
        `git checkout -qf ${ours}; git clean -qfd; if git merge -q --no-edit ${theirs} >&2; then ${FILES}; else git merge --abort; echo CONFLICT; fi`,
        `${root}/judge`,
      );
    sh(`git init -q ${root}/judge`);

    const tasks = ["one", "two"].map((who) => {
      sh(randomWork(random, "owner", 1));
      const task = { ...newTask(), base: snapshot(shop), isIn: false };
      task.prepare();
      sh(randomWork(random, who, 3), task.clone);
      task.seal();
      return task;
    });

    for (let turn = 0; turn < 4; turn++) {
      sh(randomWork(random, "owner", 1));
      const task = tasks[Math.floor(random() * 2)];
      const verdict = task.isIn ? "undo" : random() < 0.5 ? "accept" : "apply";
      const [before, ownersLines] = [sh(STATE), sh(FILES).match(/(?<=:)owner\S+/g) ?? []];
      const judged = task.isIn ? undefined : gitsMerge(snapshot(shop, task.base), snapshot(task.clone, task.base));
      const first = task.land(verdict, { crashAt: random() < 0.5 ? 1 + Math.floor(random() * 6) : 0 });
      const result = first.failed === "killed" ? task.land(verdict, { isRepeat: true }) : first;

      if (result.failed) {
        expect(result.stdout).toContain("Nothing was changed");
        expect(sh(STATE)).toBe(before);
        // Accept also merges the commits and the index, which can conflict where the files don't.
        if (verdict === "apply") expect(judged).toBe("CONFLICT\n");
        continue;
      }
      task.isIn = verdict !== "undo";
      if (judged) expect(sh(FILES)).toBe(judged);
      const files = sh(FILES);
      if (ownersLines.every((line) => files.includes(line))) continue;
      // The task has changed lines that the owner wrote before it began. Undo must bring back every byte.
      expect(verdict).not.toBe("undo");
      expect([task.land("undo").failed, sh(STATE)]).toEqual([undefined, before]);
      task.isIn = false;
    }
    expect(sh("git fsck --no-dangling")).toBe("");
  },
);
