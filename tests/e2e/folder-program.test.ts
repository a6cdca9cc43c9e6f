/** The built folder program on its own, with no sandbox and no brain. */

import { describe, expect, test } from "vitest";
import { project } from "../support/folder-program.ts";
import { has } from "../support/real-parts.ts";

const SHOP = "git init -q; echo a > a.txt";
const COMMIT = "git add -A; git commit -qm first";
describe.skipIf(process.platform === "win32")("the folder program", () => {
  test("killed at any point of an accept or undo, it leaves every file whole, and the next run makes the change once", () => {
    const { sh, newTask } = project(`${SHOP}; yes x | head -20 > same; mkdir d; echo gone > d/gone; ${COMMIT}`);
    const { prepare, seal, land, clone } = newTask();
    const state = (cwd = undefined) =>
      sh("grep -r --exclude-dir=.git '' | sort; git log --format=%s; git status --short", cwd);
    prepare();
    sh("echo x >> same; git commit -qam same; echo b >> a.txt; rm -r d; echo new > new", clone);
    seal();
    const [before, after] = [state(), state(clone)];
    let kills = 0;
    for (let crashAt = 1; crashAt <= 9; crashAt++) {
      for (const [verdict, wanted] of Object.entries({ accept: after, undo: before })) {
        if (land(verdict, { crashAt }).failed) kills++;
        expect(sh("cat a.txt")).toMatch(/^a\n(b\n)?$/);
        expect([land(verdict, { isRepeat: true }).failed, state()]).toEqual([undefined, wanted]);
      }
    }
    expect(kills).toBeGreaterThanOrEqual(16);
  });

  test("after a crash, it never puts back a file that the owner has edited since", () => {
    const { sh, newTask } = project(`${SHOP}; echo z > z.txt; ${COMMIT}`);
    const { prepare, seal, land, clone } = newTask();
    prepare();
    sh("echo task | tee a.txt z.txt", clone);
    seal();
    land("apply", { crashAt: 3 });
    expect(sh("cat a.txt z.txt; echo owner > a.txt")).toBe("task\nz\n");
    expect(land("apply")).toMatchObject({ failed: 3 });
    expect(sh("cat a.txt z.txt; git status --short")).toBe("owner\nz\n M a.txt\n");
  });

  test.skipIf(!has("git-lfs"))("for an outsider it gives only what is committed, still encrypted", () => {
    const { sh, newTask } =
      project(`${SHOP}; git lfs install; git lfs track '*.bin'; echo large | tee x.bin; echo away > y.bin
      git config filter.seal.clean base64; git config filter.seal.smudge 'base64 -d'; echo 'vault filter=seal' >> .gitattributes
      echo '*.bat eol=crlf' >> .gitattributes; printf 'run\\r\\n' > x.bat; echo DECOY | tee vault .env; echo deps > .gitignore; ${COMMIT}
      rm .git/lfs/objects/*/*/"$(sha256sum < y.bin | cut -c -64)"; echo DECOY | tee deps draft >> a.txt; git config private.note DECOY`);
    const { prepare, seal, clone } = newTask();
    expect(prepare({ committedOnly: true }).notes).toEqual([
      expect.stringContaining("filter seal"),
      "Some committed files are not here, because of the machine's policy.",
    ]);
    expect(sh("grep -r DECOY . || true; git status --short; cat a.txt vault x.bin x.bat; head -c 7 y.bin", clone)).toBe(
      "a\nREVDT1kK\nlarge\nrun\r\nversion",
    );
    expect(() => sh("echo plain > vault; git add vault", clone)).toThrow(/needs a git filter/);
    sh("git checkout -q vault", clone);
    expect(seal()).toEqual({ layer: expect.any(String) });
  });

  test("where a clone can't keep its path, nothing that it is given leads back to the original", () => {
    const { sh, newTask } = project(`${SHOP}; printf '.venv\\ndeps\\n' > .gitignore; ${COMMIT}
      mkdir .venv deps; touch .venv/pyvenv.cfg; ln -s "$PWD/a.txt" deps/own`);
    const { prepare, clone } = newTask();
    expect(prepare()).toMatchObject({
      ignored: ["deps"],
      notes: [expect.stringMatching(/Python environment.*: \.venv/)],
    });
    expect(sh("echo tasks > a.txt; cat deps/own; ls -d .venv || true", clone)).toBe("tasks\n");
  });

  test("it lists the changes of a task that has deleted its own .git", () => {
    const { sh, newTask } = project(`${SHOP}; echo DECOY > .env; ${COMMIT}`);
    const { prepare, seal, clone } = newTask();
    prepare();
    sh("rm -rf .git; echo b >> a.txt", clone);
    expect(seal()).toEqual({ files: 1, addedLines: 1, layer: expect.any(String) });
  });
});
