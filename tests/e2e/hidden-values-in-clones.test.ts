import { describe, expect, test } from "vitest";
import { startProject } from "../support/project.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, start } from "../support/scripts.ts";

const COMMIT = "git add -A; git commit -qm";

describe.runIf(canSandbox)("a task in a clone", () => {
  test("is shown no value of a deep hidden file or of a submodule's history, also once the checkout has moved", async () => {
    const { run, sh, tell, world } = await startProject(`git init -q lib; cd lib; echo A_KEY=DECOY-lib-1 > .env
      ${COMMIT} first; git rm -q .env; git commit -qm second; cd ..; git init -q shop; cd shop
      git -c protocol.file.allow=always submodule -q add ../lib; mkdir -p services/api dist; touch services/api/a
      echo 'Use DECOY-deep-2, not DECOY-old-3' > AGENTS.md; echo B_KEY=DECOY-old-3 > .env; ${COMMIT} first
      git rm -q .env; printf '.env\\ndist\\n' > .gitignore; ${COMMIT} 'Drop DECOY-old-3'
      echo C_KEY=DECOY-deep-2 > services/api/.env; echo DECOY-deep-2 > dist/a.js`);
    const look = start("touch new; cat dist/a.js; git show HEAD~:.env; git submodule -q foreach git show HEAD~:.env");
    const task = await run({ folder: "shop" }, look, done(), look, done(), look);
    const again = async () => {
      const before = task.news().length;
      await world.outcome(await tell("steer", { task: (await task.view()).id, text: "Again." }));
      await expect.poll(() => task.news().length).toBe(before + 2);
      await expect.poll(async () => (await task.view()).state).toBe("done");
    };
    await again();
    sh("mv shop moved; rm -rf lib");
    await again();
    for (const at of [1, 3, 5]) expect(task.news()[at]).toContain("[masked]\nB_KEY=[masked]\nA_KEY=[masked]");
    expect(task.requests().at(-1).transcript).not.toContain("DECOY");
  });

  test("is shown none from commits that it fetches", async () => {
    const { run } = await startProject(`git init -q far; cd far; echo A_KEY=DECOY-far-1 > .env; ${COMMIT} first; cd ..
      git init -q shop; cd shop; git -C ../far bundle create -q ../shop/far.bundle HEAD; rm -rf ../far; ${COMMIT} first`);
    const fetching = start("git fetch -q far.bundle HEAD && git show FETCH_HEAD:.env");
    const inClone = await run({ folder: "shop" }, fetching, start("git show FETCH_HEAD:.env"));
    for (const at of [1, 2]) expect(inClone.news()[at]).toContain("A_KEY=[masked]");
  });

  test("is shown none in its rules or files' names when it is resumed with no sight of the checkout", async () => {
    const { run, sh } = await startProject(`git init -q shop; cd shop; echo 'Use DECOY-old-1' > AGENTS.md
      touch DECOY-kept-2.log; ${COMMIT} first; printf 'A_KEY=DECOY-old-1\\nB_KEY=DECOY-kept-2\\n' > .env`);
    const task = await run({ folder: "shop", ahead: true }, start("touch new"));
    expect(await task.cli("accept")).toMatchObject({ code: 0 });
    sh("sed -i /A_KEY/d shop/.env");
    await task.cli("steer", "Again.");
    await expect.poll(() => task.news().length).toBe(3);
    expect(task.news()[2]).toContain("[masked].log");
    expect(task.requests().at(-1).transcript).not.toContain("DECOY");
  });
});
