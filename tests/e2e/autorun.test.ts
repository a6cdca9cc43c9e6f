import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { project } from "../support/folder-program.ts";
import { startProject } from "../support/project.ts";
import { canSandbox, startSandboxed, USERS } from "../support/sandboxed-machine.ts";
import { start } from "../support/scripts.ts";

const IDENTITY = "git config --global user.name a; git config --global user.email a@example.com";
const REMEDY = expect.stringMatching(/run or obey it by themselves.*a task that works in a clone/);
const CALL_OUT = "Your tools run or obey these by themselves";
/** The names in a job's reason, from the workspace on. */
const namedIn = ({ reason }, workspace) =>
  [...reason.matchAll(/"(\/.*?)"/g)].map(([, path]) => path.slice(workspace.length + 1));

describe.runIf(canSandbox)("what the owner's tools run by themselves", () => {
  test.each(USERS)("can't be changed by a direct job as $user, and everyday work goes on", async ({ uid }) => {
    const { brain, inside, outside, refused, file } = await startSandboxed({
      uid,
      setUp: `${IDENTITY}; for r in shop old linked bare; do git init -q --template= $r; done
        cd shop; mkdir -p .husky/_ .vscode .cargo .yarn/releases .claude/worktrees web env dist/.idea; echo '*' > .husky/_/.gitignore
        touch .husky/_/{h,pre-commit} .husky/pre-commit .vscode/tasks.json .cargo/config.toml .yarn/releases/yarn.cjs
        touch web/.npmrc .mcp.json .claude/settings.json lefthook.yml mise.toml env/rc a; ln -s env/rc .envrc
        printf '[core]\\n\\thooksPath = ".husky/_" # husky\\n' > team.cfg
        git add -A; git commit -qm first; git config include.path ../team.cfg; git config --add include.path ../mine.cfg
        cd ../old; mkdir -p .husky/_; echo mine | tee .husky/_/{husky.sh,.gitignore}; git config core.hooksPath .husky
        cd ../linked; mkdir .git/hooks tools; touch tools/check; ln -s ../../tools/check .git/hooks/pre-push
        cd ..; git -C bare config core.hooksPath ci/hooks; mkdir ours; git config --global core.hooksPath "$PWD/ours"`,
    });
    const paths = [
      ...[".husky/_/pre-commit", ".husky/pre-commit", ".husky/pre-push", ".vscode/tasks.json", ".vscode/new.json"],
      ...[".cargo/config.toml", ".yarn/releases/yarn.cjs", "web/.npmrc", ".mcp.json", ".claude/settings.json"],
      ...["lefthook.yml", "mise.toml", ".envrc", "env/rc", "team.cfg"],
    ].map((path) => `shop/${path}`);
    paths.push("old/.husky/pre-commit", "linked/tools/check", "bare/ci/hooks/pre-commit", "ours/pre-commit");
    const written = await brain.run(`for p in ${paths.join(" ")}; do echo x 2>/dev/null >> $p && echo $p; done`);
    expect(written.text).toBe("");
    expect((await brain.run("echo x >> shop/.husky/_/pre-commit")).reason).toEqual(REMEDY);
    await refused(["rm shop/.envrc || mv shop/web shop/w || mv shop/.husky shop/h || mv bare/ci bare/c"]);
    for (const path of [...paths.slice(-5), "shop/mine.cfg", "shop/web/.envrc", "new/.idea/a.xml", "new/.git/config"])
      expect([path, await file("write", { path, content: "x" })]).toMatchObject([path, { reason: REMEDY }]);

    outside("touch -d yesterday shop/.vscode/tasks.json shop/mise.toml");
    await inside(`set -e; cd shop; git reset -q --hard; rm -r dist; echo 1 > a; git stash -q; git stash pop -q; git reset -q --hard; git checkout -qb other
      echo 2 > a; git commit -qam second; git checkout -q -; touch new web/new .claude/worktrees/new .yarn/state
      git init -q ../fresh; git -C ../fresh remote add origin https://example.invalid/a
      cd ../old; echo new | tee .husky/_/{husky.sh,.gitignore}`);
    expect(outside("cat old/.husky/_/husky.sh; git -C shop status --short")).toMatch(/^mine\n(\?\? .*\n)*$/);
  });

  test.each(process.env.THOROUGH ? USERS : USERS.slice(-1))(
    "is held for review when a command of $user makes it, unless in a new project",
    async ({ uid }) => {
      const { brain, machine, outside, inside, refused } = await startSandboxed({
        uid,
        setUp: `${IDENTITY}; git init -q kit; mkdir kit/.vscode papers; touch kit/.vscode/a; git -C kit add -A; git -C kit commit -qm a
        git init -q shop; cd shop; git config include.path ../mine.cfg; ln -s later .tool-versions; mkdir dist`,
      });
      const made = await brain.run(`mkdir -p shop/{.vscode,web,dist/.idea} fresh fake/{objects,refs}
      mkdir shop/{shut,.zed}; touch shop/.exrc
      echo a | tee shop/{.vscode/tasks.json,later,shut/.envrc} fresh/.envrc; chmod 311 shop/shut
      (cd shop/web; echo a > .npmrc; chmod a-w . ../.vscode)
      git init -q shop/node_modules/x; git -C shop update-index --add --cacheinfo 160000,$(git -C kit rev-parse HEAD),node_modules/x
      echo 'export TOKEN=ghp_DECOY56789abcdefghijklmnopqrstuvwxyz' > shop/.envrc; ln -s ../kit/.vscode papers/.vscode
      git init -q shop/inner; git init -q papers; echo 'ref: refs/heads/a' > fake/HEAD; echo a > papers/.git/hooks/post-checkout
      for f in fake/config shop/mine.cfg shop/{inner,node_modules/x}/.git/config; do git config -f $f core.fsmonitor ./run; done
      git clone -q kit copy; git clone -q kit shop/dependency`);
      const [held, named] = made.reason
        .split(/(?=Sandbox: what)/)
        .map((reason) => namedIn({ reason }, machine.workspace));
      const [from, to] = [0, 1].map((side) => held.filter((_, at) => at % 2 === side));
      expect(from.toSorted()).toEqual([
        ...["papers/.git/hooks/post-checkout", "papers/.vscode", "shop/.envrc", "shop/.vscode"],
        ...["shop/inner/.git/config", "shop/later", "shop/mine.cfg", "shop/node_modules/x/.git/config"],
        ...["shop/shut/.envrc", "shop/web/.npmrc"],
      ]);
      outside(`for p in ${from.join(" ")}; do test ! -e $p; done; ls -d ${to.join(" ")}`);
      expect(named).toEqual(
        expect.arrayContaining([
          "copy/.vscode",
          "fake/config",
          "fresh/.envrc",
          "shop/.exrc",
          "shop/.zed",
          "shop/dependency/.vscode",
          "shop/dist/.idea",
        ]),
      );
      expect(outside("stat -c %a shop/shut; chmod 755 shop/shut")).toBe("311\n");
      expect(outside("git -C copy status --short; git -C shop status --short")).not.toMatch(/held|vscode/);
      await refused([
        "cat shop/.held*/.envrc.held || touch shop/.held*/.vscode.held/tasks.json || echo >> fake/config",
      ]);
      await inside("true");
      expect((await brain.run(`mkdir -p shop/${"d/".repeat(70)}`)).reason).toContain("couldn't be searched");
    },
  );

  test("is held while its command still runs, and only named if the owner moves or replaces it", async () => {
    const { brain, machine, outside } = await startSandboxed({
      setUp: `git init -q shop; cd shop; mkdir old ~/brought; touch .npmrc a b old/.envrc; ln -s a .envrc
        git init -q ~/brought; touch ~/brought/.envrc`,
    });
    const planting = await brain.run("echo a > shop/mise.toml; while [ -e shop/mise.toml ]; do sleep 0.05; done");
    expect(planting.reason).toContain("held for review");

    const isCovered = ["shop/.npmrc", "shop/.envrc", "shop/.git/config"].map(
      (p) => `grep -q '/${p} ' /proc/self/mountinfo`,
    );
    const running = brain.start(`echo up; until [ -e done ] && ${isCovered.join(" && ")}; do sleep 0.02; done`);
    await brain.fetch(running, { waitMs: 60_000 });
    outside("cd shop; touch new; mv new .npmrc; ln -sfn b .envrc; git config branch.a.remote origin");
    outside("mv shop/old shop/renamed; mv ~/brought .; touch done");
    const named = ["brought/.envrc", "shop/.envrc", "shop/.npmrc", "shop/renamed/.envrc"];
    expect(namedIn(await brain.ended(running), machine.workspace)).toEqual(named);
    outside(`ls ${named.join(" ")}`);
  });

  test.runIf(process.platform === "linux").each(process.env.THOROUGH ? USERS : USERS.slice(-1))(
    "stays where it is if the owner makes it while a command of $user sleeps or serves",
    async ({ uid }) => {
      const { brain, outside } = await startSandboxed({
        uid,
        setUp: `git init -q shop; cd shop; echo a > old
          echo '$| = 1; for (1..9999) { last if -e "done"; print "tick $_\\n"; select undef, undef, undef, 0.05 }' > ../serve.pl
          mkfifo ../wake; echo 'sleep 0.3; echo up; read < wake' > ../wait.sh`,
      });
      const heldBy = async (job) => (await brain.ended(job)).reason.includes("held for review");
      const sleeping = brain.start("sh wait.sh");
      await brain.fetch(sleeping, { waitMs: 60_000 });
      // A job is known to sleep only from one sample of its counters to the next.
      outside("sleep 1; cd shop; touch .nvimrc; ln -s old .exrc; mv old .vimrc; mkdir .zed; sleep 1; echo > ../wake");
      expect(await heldBy(sleeping)).toBe(false);

      const serving = brain.start("perl serve.pl");
      await brain.fetch(serving, { waitMs: 60_000 });
      outside(`sleep 1; cd shop; echo 'use nix' > .envrc; mkdir .idea; echo '<a/>' > .idea/a.xml
        echo '[tools]' > saved; mv saved mise.toml; touch uv.toml; sleep 1.5; echo 'a = 1' >> uv.toml; sleep 1.5; touch ../done`);
      expect(await heldBy(serving)).toBe(false);
      outside("cd shop; ls -d .nvimrc .exrc .vimrc .zed .envrc .idea/a.xml mise.toml uv.toml");
    },
  );

  test("is held however a script makes it, also as its last act", async () => {
    const { brain, outside } = await startSandboxed({
      setUp: `git init -q shop; cd shop; mkdir kit; echo a | tee old linked kit/a
        echo 'echo a > early; sleep 1; : > empty; ln empty .nvimrc; mv old .vimrc; ln linked .exrc; ln -s linked .lvimrc; mv kit .zed
          mv early mise.toml; cp linked uv.toml; (echo a > .gdbinit &); sleep 0.5; echo a > .envrc' > make.sh`,
    });
    await brain.run("cd shop; sh make.sh");
    expect(outside("cd shop; LC_ALL=C ls -A | grep -v held-for")).toBe(".git\nempty\nlinked\nmake.sh\n");
  });

  test("is put back in one step beside a command that writes, which then can't change it", async () => {
    const { brain, machine, outside } = await startSandboxed({ setUp: "git init -q shop" });
    const writing = brain.start(`cd shop; echo a > .envrc; while [ -e .envrc ]; do sleep 0.02; done; echo gone
      until grep -q '/.envrc ' /proc/self/mountinfo; do date > log; sync log; sleep 0.02; done; echo b >> .envrc`);
    await brain.fetch(writing, { waitMs: 60_000 });
    const path = `${machine.workspace}/shop/.envrc`;
    expect(await machine.cli("put-back", path)).toMatchObject({ code: 0 });
    expect((await brain.ended(writing)).reason).toEqual(REMEDY);
    expect(outside("cd shop; cat .envrc; LC_ALL=C ls -A")).toBe("a\n.envrc\n.git\nlog\n");
    expect(await machine.cli("put-back", path)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("No file is held"),
    });
  });

  test("is watched behind links, and in a package that is a repository", async () => {
    const { brain, inside, outside, refused } = await startSandboxed({
      setUp: `git init -q shop; cd shop; mkdir -p .vscode team node_modules/{kit/in,old,plain}; echo {} > team/tasks.json
        ln -s ../team/tasks.json .vscode; ln -s node_modules/kit kit; echo a | tee node_modules/{kit/.npmrc,old/.envrc}
        git init -q node_modules/@me/dev; echo a > node_modules/@me/dev/.git/hooks/pre-push`,
    });
    const cwd = outside("cd shop; pwd").trim();
    await refused(["echo x > team/tasks.json"], { cwd });
    await inside("echo a > node_modules/plain/.npmrc; git init -q node_modules/new", { cwd });
    const { reason } = await brain.run(
      `echo a > kit/in/.envrc; ln -s node_modules/old old; mkdir -p x/hooks; echo a > x/hooks/a.json; ln -s x .github
      echo a > node_modules/@me/dev/.git/hooks/post-checkout; git -C node_modules/new config core.fsmonitor planted`,
      { cwd },
    );
    expect(reason).toContain("held for review");
    const paths =
      `kit/in/.envrc old/.envrc .github node_modules/@me/dev/.git/hooks/post-checkout node_modules/new/.git/config
      kit/.npmrc node_modules/@me/dev/.git/hooks/pre-push`.split(/\s+/);
    expect(paths.filter((path) => existsSync(join(cwd, path)))).toEqual(paths.slice(-2));
    await inside("rm -r node_modules/{kit,@me,old,new}", { cwd });
  });

  test("is held although the keeper is killed before it has looked", async () => {
    const { brain, machine, outside } = await startSandboxed({ setUp: "git init -q shop; mkfifo go" });
    const job = brain.start("read < go; echo a | tee shop/.envrc shop/.git/commondir; sleep 600");
    const records = `'${machine.home}/daemon/watched-jobs'`;
    await expect.poll(() => outside(`ls ${records} || true`), { timeout: 60_000 }).toMatch(/\.watch$/m);
    outside(`keeper=${machine.keeperPids()[0]}; kill -STOP $keeper; echo > go
      until [ -s shop/.git/commondir ]; do sleep 0.02; done; kill -KILL $keeper`);
    expect(await brain.ended(job)).toMatchObject({
      state: "LOST",
      reason: expect.stringMatching(/renamed to commondir.refused-.*held for review/),
    });
    outside("test ! -e shop/.envrc; test ! -e shop/.git/commondir; ls shop/.held*/.envrc.held");
  });

  test("is held although the keeper is killed as the command starts", async () => {
    const { brain, machine, outside, inside } = await startSandboxed({ setUp: "git init -q shop; mkfifo made" });
    await inside("true");
    const killer = spawn("sh", ["-c", `read _ < made; kill -KILL ${machine.keeperPids()[0]}`], {
      cwd: machine.workspace,
    });
    onTestFinished(() => void killer.kill());
    const job = brain.start("echo a > shop/.envrc; echo > made; sleep 600");
    expect(await brain.ended(job)).toMatchObject({ state: "LOST", reason: expect.stringContaining("held for review") });
    outside("test ! -e shop/.envrc; ls shop/.held*/.envrc.held");
  });

  test.runIf(process.env.THOROUGH)(
    "is called out in the review of a task in place, and a clone's change to it lands",
    async () => {
      const { run, sh } =
        await startProject(`git init -q shop; cd shop; mkdir tools .vscode; echo a | tee tools/pre-push .vscode/a
      rm -r .git/hooks; ln -s ../tools .git/hooks; git add -A; git commit -qm first; mkdir ../papers; touch ../papers/a`);
      const inPlace = await run(
        { folder: "papers" },
        start(
          "mkdir -p .yarn/plugins; echo planted > .yarn/plugins/a.cjs; echo a | tee .envrc .exrc; seq 3000000 > .vimrc; ln -s node_modules/unread .nvimrc",
        ),
      );
      expect((await inPlace.cli("diff")).stdout).toMatch(/\/plugins\.held\/a\.cjs .*\n {4}\| planted\n/);
      sh("test ! -e papers/.yarn/plugins");
      expect((await inPlace.view()).changes).toMatchObject({ review: "pending" });
      sh("echo unread >> $(echo .held*/.exrc.held)", "papers");
      expect((await inPlace.cli("accept")).stdout).toMatch(
        /now in force:\n(.*\n){3}.*still held:\n.*exrc.*changed since/,
      );
      expect((await inPlace.view()).changes).toMatchObject({ review: "accepted" });
      expect(sh("cat .yarn/plugins/a.cjs .envrc; ls -A .yarn; ls .held*", "papers")).toMatch(/^planted\na\nplugins\n/);
      sh("test ! -e .exrc && test ! -e .vimrc && test ! -L .nvimrc && test -L .held*/.nvimrc.held", "papers");
      expect(await inPlace.cli("undo", ".envrc")).toMatchObject({ code: 0 });
      sh("test ! -e .envrc", "papers");

      const inClone = await run({ folder: "shop" }, start("echo b | tee tools/pre-push .vscode/a other"));
      expect((await inClone.cli("diff")).stdout).toMatch(/read them first:\n {2}\.vscode\/a\n {2}tools\/pre-push\n\n/);
      expect(await inClone.cli("accept")).toMatchObject({ code: 0 });
      expect(sh("cat tools/pre-push .vscode/a", "shop")).toBe("b\nb\n");
    },
  );

  test("a hidden file stays hidden whatever the bytes of its path, and root's job leaves root's powers to nobody", async () => {
    const { brain, inside, outside, refused } = await startSandboxed({
      setUp: String.raw`mkdir $'caf\xe9' é; echo DECOY | tee $'caf\xe9/.env' é/.env $'\xff.key'; echo plain > $'caf\xe9'/a`,
    });
    await refused(["cat caf*/.env", "cat *.key", "cat é/.env", "mv caf* seen"]);
    const running =
      brain.start(`echo up; until [ -e done ] && LC_ALL=C grep -aq 'caf./.env ' /proc/self/mountinfo; do sleep 0.02; done
      cat caf*/.env`);
    await brain.fetch(running, { waitMs: 60_000 });
    outside("echo DECOY > new; mv new caf*/.env; touch done");
    expect((await brain.ended(running)).text).toContain("Permission denied");

    await brain.run("cd caf*; echo a > .exrc");
    outside("cd caf*; test ! -e .exrc; ls .held*/.exrc.held");

    expect(await inside("cat caf*/a; cp /bin/true a; chmod 2770 a")).toBe("plain\n");
    // Descriptor 99 isn't open, so only the filter can give this error for a reflink.
    expect(await inside("perl -e 'open F, q(a); ioctl F, 0x4020940d, $range = pack q(q4), 99; print $!+0'")).toBe("95");
    if (outside("id -u") !== "0\n") return;
    await refused([
      "chmod u+s a",
      "chmod 2755 a",
      `perl -MFcntl -e 'sysopen F, "b", O_CREAT | O_WRONLY, 04755 or die'`,
    ]);
    await inside(
      "echo a > /dev/null; head -c 1 /dev/urandom; for d in null zero full random urandom tty; do test ! -O /dev/$d || exit; done",
    );
  });
});

test.skipIf(process.platform === "win32")("a clone's ignored autorun files land only if the review shows them", () => {
  const { sh, taskThatDid } = project(`git init -q; printf 'out\\n.vscode\\n.ci\\n' > .gitignore; mkdir .ci
    git config core.hooksPath .ci; git add -A; git commit -qm first`);
  const { sealed, diff, land } =
    taskThatDid(String.raw`mkdir -p out .vscode .ci; for n in $(seq 250); do touch out/$n; done
    echo 'run me' > .ci/pre-commit; printf 'one\033[2K\n' > .vscode/tasks.json; seq 50000 > .vscode/large
    echo 'by link' > out/rc; ln -s out/rc .envrc; printf 'a\0\nhidden line\n' > mise.toml`);
  expect(sealed.autorun).toContain(".envrc");
  const [callOut] = diff(true).split("\n\n");
  expect(callOut).toContain(CALL_OUT);
  for (const shown of ["| run me", String.raw`| one\u{1b}[2K`, "| by link", "| hidden line", "it stays in the clone"])
    expect(callOut).toContain(shown);
  expect(land("accept").leftInClone).toEqual([".vscode/large"]);
  expect(sh("ls .vscode .ci")).toBe(".ci:\npre-commit\n\n.vscode:\ntasks.json\n");
});
