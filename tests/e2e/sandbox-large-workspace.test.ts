import { describe, expect, test } from "vitest";
import { sampled } from "../support/real-parts.ts";
import { canSandbox, startSandboxed, USERS } from "../support/sandboxed-machine.ts";

const COMMIT = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -am next";

/** The least that git takes for a repository, with a hidden file. One process makes them all. */
const repositories = (prefix, count) => `perl -e 'for (1..${count}) { $r = "${prefix}$_";
  mkdir "$r$_" for "", map "/.git$_", "", qw(/objects /refs /hooks);
  %files = (".git/HEAD", "ref: refs/heads/main", ".git/config", "# settings", ".env", "DECOY");
  for (keys %files) { open F, ">$r/$_" or die; print F "$files{$_}\\n" } }'`;

/** Hard links are the quickest way to many hidden files. */
const keys = (folder, count) =>
  `mkdir -p ${folder}; echo DECOY > ${folder}/0.key; perl -e 'link "${folder}/0.key", "${folder}/$_.key" for 1..${count}'`;

describe.runIf(canSandbox).each(sampled(USERS.slice(-1), USERS))("as $user", ({ uid }) => {
  test("a job works in any of 520 repositories, and a folder that is too large costs only itself", async () => {
    const { brain, inside, outside, refused, file } = await startSandboxed({
      uid,
      setUp: `${repositories("r", 520)}; ${keys("r1/data", 41_000)}; ${keys("r1/data/part", 1)}; ${keys("r2/keys", 5100)}
        echo plain > r1/data/part/note; (cd r1; git add data/part/note; ${COMMIT})`,
    });
    await inside(`for r in r2 r260 r520; do (cd $r && echo a > a && git add a && ${COMMIT}) || exit; done`);
    const attempts = ["cat r519/.env", "echo >> r519/.git/config", "touch r519/.git/hooks/a", "mv r519/.git r519/old"];
    await refused([[...attempts, "cat r1/data/7.key", "cat r2/keys/7.key"].join(" || ")]);
    const { reason } = await brain.run("ls r1/data; ls r2/keys");
    expect(reason).toMatch(/r1\/data is hidden, because it is too large.*owner can.*r2\/keys is hidden.*owner can/);
    // Git must not take the files that it can't see for deleted.
    await brain.run(`cd r1 && ${COMMIT}`);
    expect(outside("cd r1; git rev-list --count HEAD; git ls-tree -r --name-only HEAD")).toBe("2\ndata/part/note\n");

    const inPart = await brain.run("cat note; touch new; cat 1.key ../1.key", { cwd: "r1/data/part" });
    expect(inPart.text).toMatch(/^plain\ncat: 1.key: Permission denied\ncat: ..\/1.key: No such file/);
    expect(await file("read", { path: "r1/data/part/note" })).toMatchObject({ text: "plain\n" });
    expect(await file("write", { path: "r1/data/new", content: "a" })).toMatchObject({ exitCode: 0 });
    expect(await file("read", { path: "r1/data/7.key" })).toMatchObject({ state: "DENIED" });
  });

  // The choice of what to close is the same for every user.
  test.runIf(process.env.THOROUGH && uid === USERS.at(-1).uid)(
    "past what a sandbox can cover, other repositories are read-only and the job's own is not",
    async () => {
      const { brain, inside, refused } = await startSandboxed({
        uid,
        setUp: `${repositories("r", 1200)}; mkdir r1/src`,
      });
      const { text, reason } = await brain.run(
        "touch new; for r in r*; do : > $r/new; done 2>&1 | head -1; cat r*/.env",
      );
      expect(text).not.toContain("DECOY");
      const [, closed] = /(r\d+)\/new: Read-only/.exec(text);
      expect(reason).toContain("Denied by the sandbox");
      expect((await brain.run(`git -C ${closed} add -A`)).reason).toMatch(/is read-only, because.*where a job starts/);
      await inside(`touch a; git add a; ${COMMIT}`, { cwd: "r1/src" });
      await inside(`touch a; git add a; ${COMMIT}`, { cwd: closed });
      await refused(["for r in ../r*; do echo >> $r/.git/config && exit; done 2>/dev/null; cat .env"], { cwd: closed });
    },
  );

  test("a file job is refused what a link or a repository elsewhere hides or protects, with no command before it", async () => {
    const { file } = await startSandboxed({
      uid,
      setUp: `mkdir app hooks store; echo DECOY > store/values; ln -s ../store/values app/.env
        git init -q --template= app; ln -s ../../hooks app/.git/hooks`,
    });
    expect(await file("read", { path: "store/values" })).toMatchObject({ state: "DENIED" });
    expect(await file("write", { path: "hooks/pre-commit", content: "a" })).toMatchObject({ state: "DENIED" });
  });
});
