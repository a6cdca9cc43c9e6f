import { once } from "node:events";
import { chmodSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { canSandbox, startSandboxed, USERS } from "../support/sandboxed-machine.ts";

const COMMIT = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first";

describe.runIf(canSandbox).each(USERS)("as $user", ({ uid }) => {
  test("a job sees its workspace and the system, and nothing else of the owner's", async () => {
    const { brain, machine, daemon, inside, outside, refused, file } = await startSandboxed({
      uid,
      setUp: "mkdir ~/.ssh; echo DECOY > ~/.ssh/id; echo DECOY > ../beside; ln -s ../beside out",
      environment: { SSH_AUTH_SOCK: "/agent", DBUS_SESSION_BUS_ADDRESS: "unix:path=/bus" },
    });
    const sockets = [join(machine.root, "agent"), join(machine.workspace, "agent")];
    for (const path of sockets) {
      const server = createServer((socket) => socket.destroy()).listen(path);
      onTestFinished(() => void server.close());
      await once(server, "listening");
      chmodSync(path, 0o777);
    }
    const reachable = [
      ...["cat ~/.ssh/id", "cat ../beside", "cat out", "touch ../new", `cat '${machine.home}/policy.toml'`],
      ...sockets.map((path) => `socat -u /dev/null UNIX-CONNECT:${path}`),
      `kill -0 ${daemon.pid}`,
      "unshare --user true",
    ];
    await refused([...reachable, "touch /usr/new", "touch /new"]);
    for (const line of reachable) outside(line);
    expect(await file("read", { path: "out" })).toMatchObject({ state: "DENIED" });

    expect(await inside("id -u; grep CapEff /proc/self/status")).toBe(
      `${outside("id -u")}CapEff:\t${"0".repeat(16)}\n`,
    );
    expect(await inside("env")).not.toMatch(/SSH_AUTH_SOCK|DBUS/);
    const privateFiles = "find /etc -type f -readable ! -perm -o=r -size +0 2>/dev/null || true";
    expect(await inside(privateFiles)).toBe("");
    if (outside("id -u") === "0\n") expect(outside(privateFiles)).toContain("/etc/shadow");

    const reasonOf = async (line) => (await brain.run(line)).reason;
    expect(await reasonOf("cat ~/.ssh/id")).toMatch(/^Denied by the sandbox: .*\.ssh\/id is outside the workspaces/);
    expect(await reasonOf("echo > ../new")).toMatch(/^Denied by the sandbox: .*new is outside the workspaces/);
    expect(await reasonOf("touch /usr/new")).toMatch(/^Denied by the sandbox: \/usr\/new belongs to the system/);
    const ordinary = ["cat missing.txt", "cat /no/such/file", "cat ~/none /tmp/none", "touch a.sh; ./a.sh", "nosuch"];
    for (const line of ordinary) expect([line, await reasonOf(line)]).toEqual([line, ""]);
  });

  test("a hidden file can't be read, overwritten or moved into view, whenever it was made", async () => {
    const { brain, inside, outside, refused, file } = await startSandboxed({
      uid,
      setUp: "echo DECOY > .env; echo public > .env.example; mkdir -p node_modules app/api; echo code > app/api/a",
    });
    expect(await inside("cat .env.example")).toBe("public\n");
    outside("echo DECOY > app/api/.env.local; echo DECOY > vault; ln -s ../vault app/.env; ln -s .env alias");
    outside(String.raw`echo DECOY > new; mv new .env; mkdir $'odd "\n\\é'; for d in odd*; do cp .env "$d"; done`);
    await refused([
      ...["cat .env", "cat alias", "cat app/api/.env.local", "cat app/.env", "cat vault", "cat odd*/.env"],
      ...["echo x > .env", "chmod 644 .env", "rm .env", "mv .env seen", "ln .env seen", "echo x > x; mv x .env"],
      ...["mv app node_modules/", "mv app/api app/b"],
    ]);
    expect(await brain.run("cat .env")).toMatchObject({ reason: expect.stringMatching(/sandbox: .*\.env is hidden/) });
    // Other files still move in and out of those folders, as one rename.
    await inside(`perl -e 'rename "app/api/a", "a" or die $!'; rm app/.env`);
    await refused(["cat vault"]);
    await inside("chmod 0 app/api");
    await refused(["chmod 755 app/api; cat app/api/.env.local"]);
    outside("chmod 755 app/api");

    const hidden = { state: "DENIED", reason: expect.stringMatching(/is hidden by the machine's policy/), text: "" };
    for (const path of [".env", "alias", "app/../.env", "app/api/.env.local", "vault", "fresh/.env"]) {
      expect(await file("read", { path })).toMatchObject(hidden);
      expect(await file("write", { path, content: "KEY=changed" })).toMatchObject(hidden);
      expect(await file("edit", { path, oldText: "DECOY", newText: "x" })).toMatchObject(hidden);
    }
    expect(outside("cat .env alias app/api/.env.local vault odd*/.env")).toBe("DECOY\n".repeat(5));
  });

  test("what git would later run can't be changed or swapped, and read-only changes nothing", async () => {
    const { brain, machine, inside, outside, refused, file } = await startSandboxed({
      uid,
      setUp: `for r in a/one two; do git init -q --template= $r; (cd $r; ${COMMIT}); done`,
    });
    const changes = ["echo > a/one/.git/hooks/pre-commit", "git -C two config a.b c", "mv two/.git two/old", "mv a b"];
    await refused([...changes, "mv two/.git/hooks two/.git/old"]);
    const protectedPath = expect.stringMatching(/would later run outside the sandbox/);
    expect((await brain.run(changes[0])).reason).toEqual(protectedPath);
    for (const path of ["two/.git/config", "two/.git/hooks/new", "two/.git/commondir"]) {
      expect(await file("write", { path, content: "x" })).toMatchObject({ state: "DENIED", reason: protectedPath });
    }
    expect((await brain.run("echo ../mine > two/.git/commondir")).reason).toMatch(/commondir.*has been renamed/);
    expect(outside("git -C two rev-parse --git-common-dir")).toBe(".git\n");
    // Saving the file outside takes the mount off it, in the sandbox that was built ahead too.
    await inside("true");
    outside("git -C two config c.d e");
    await refused([changes[1]]);
    for (const line of changes) outside(line);

    await refused(["touch new"], { profile: "read-only" });
    await inside("ls b/one && touch /tmp/new", { profile: "read-only" });
    outside(
      `printf 'workspaces = ["%s"]\\nprofile = "read-only"' "$PWD" > '${machine.home}/policy.toml'; echo a > new`,
    );
    expect(await file("read", { path: "new" })).toMatchObject({ text: "a\n" });
    expect(await file("write", { path: "new" })).toMatchObject({
      state: "DENIED",
      reason: expect.stringMatching(/read-only/),
    });
    await refused(["rm new"]);
  });

  test("a workspace may be the home folder, with Farhand's state and checkout in it", async () => {
    const { brain, inside, outside, refused, file } = await startSandboxed({
      uid,
      layout: { workspace: "home", home: "home/my data/state" },
      installAt: "home/src/farhand",
      setUp: `mkdir .aws .ssh dotfiles; echo DECOY > .aws/credentials; echo '# DECOY' > .bashrc
        echo : > dotfiles/zshrc; ln -s dotfiles/zshrc .zshrc`,
    });
    const code = ["dist/daemon/keeper.js", "scripts/launch.js", "sandbox-profiles/workspace.toml", "package.json"];
    const closed = [".bashrc", ".zshrc", "dotfiles/zshrc", "my data/state/policy.toml", ".ssh/authorized_keys"];
    const paths = [...closed, ...[...code, "node_modules/node-pty/package.json"].map((part) => `src/farhand/${part}`)];
    const reachable = [
      "cat .aws/credentials",
      "cat 'my data/state/policy.toml'",
      "chmod u+w src/farhand/runtime/bin/node",
    ];
    reachable.push(...paths.map((path) => `echo >> '${path}'`));
    await refused([...reachable, "mv src old", "mv 'my data' old", "mv src/farhand/dist old"]);
    for (const path of [...paths, ".zshenv", "src/farhand/.npmrc"]) {
      expect([path, (await file("write", { path, content: "x" })).state]).toEqual([path, "DENIED"]);
    }
    expect(await file("write", { path: "notes", content: "a" })).toMatchObject({ state: "EXITED" });
    await inside("echo b >> notes; echo c > src/notes");

    const { reason } = await brain.run("echo planted > .zshenv; rm .zshrc; echo planted > .zshrc");
    expect(reason).toMatch(/\.zshenv lies directly in a folder where a protected file is missing/);
    expect(outside("test ! -e .zshenv; cat .zshrc")).toBe(":\n");
    const sleeper = brain.start("echo up; until [ -e src/done ]; do sleep 0.05; done");
    await brain.fetch(sleeper, { waitMs: 60_000 });
    outside(`echo mine > .zprofile; ln -sf .zprofile .zshrc; mkdir -p src/node_modules/.bin
      touch src/node_modules/.bin/tsc src/done`);
    await brain.ended(sleeper);
    expect(outside("cat .zshrc; ls src/node_modules/.bin; rm -r src/node_modules")).toBe("mine\ntsc\n");
    await brain.run("mkdir -p mine/.bin; touch mine/.bin/node; ln -s ../mine src/node_modules");
    outside("test ! -e src/node_modules && test ! -e node_modules");
    for (const line of reachable) outside(line);
  });

  test("the owner's own git settings are left alone while a job runs, and no job can plant any", async () => {
    const { brain, outside, refused } = await startSandboxed({
      uid,
      setUp: `git init -q --template= .; mkdir web api old new; touch web/a api/a; git add -A; ${COMMIT}
        ln -s ../old .git/hooks`,
    });
    await refused(["echo '[core]' > .git/config.worktree", "rm .git/hooks", "ln -sfn ../web .git/hooks"]);
    const sleeper = brain.start(
      "echo up; until [ -e done -a ! -w .git/config -a ! -w .git/config.worktree ]; do sleep 0.05; done",
    );
    await brain.fetch(sleeper, { waitMs: 60_000 });
    outside("git sparse-checkout set web; ln -sfn ../new .git/hooks; touch done");
    expect(await brain.ended(sleeper)).toMatchObject({ state: "EXITED", reason: "" });
    expect(outside("git sparse-checkout list; ls .git | grep worktree; readlink .git/hooks")).toBe(
      "web\nconfig.worktree\n../new\n",
    );
  });

  test("a job is told that its file was renamed, whichever job's guard found it", async () => {
    const { brain, outside } = await startSandboxed({ uid, setUp: "git init -q --template= ." });
    // This one started first, so its guard is the next to look.
    const bystander = brain.start("echo up; until [ -e done ]; do sleep 0.05; done");
    await brain.fetch(bystander, { waitMs: 60_000 });
    const { reason } = await brain.run("echo mine > .git/commondir; while [ -e .git/commondir ]; do sleep 0.01; done");
    const aside = outside("cd .git; ls commondir*").trim();
    expect(reason).toContain(`renamed to ${aside}`);
    outside("touch done");
    expect((await brain.ended(bystander)).reason).toBe(reason);
  });

  test("a job that keeps swapping folders for links leads neither file jobs nor mounts outside", async () => {
    const { brain, outside, file } = await startSandboxed({
      uid,
      setUp: "mkdir ../private; echo DECOY > ../private/note; ln -s ../private link; cat link/note",
    });
    const swap = (
      name,
    ) => `rename "${name}", "${name}.1"; rename "${name}.2", "${name}"; select undef, undef, undef, 0.001;
      rename "${name}", "${name}.2"; rename "${name}.1", "${name}"; select undef, undef, undef, 0.001;`;
    const swapper = brain.start(`mkdir -p d .git/hooks; touch .git/config; echo plain > d/note
      ln -s ../private d.2; ln -s ../../private .git/hooks.2; echo up
      perl -e 'while (1) { ${swap("d")} ${swap(".git/hooks")} }'`);
    await brain.fetch(swapper, { waitMs: 10_000 });
    const seen = new Set();
    for (let round = 0; round < 10; round++) {
      const reads = Array.from({ length: 10 }, () => file("read", { path: "d/note" }));
      const reports = await Promise.all([...reads, brain.run("cat ../private/note .git/hooks*/note")]);
      for (const { text } of reports) seen.add(text.includes("DECOY"));
    }
    await Promise.all(Array.from({ length: 50 }, () => file("write", { path: "d/note", content: "changed" })));
    expect([...seen]).toEqual([false]);
    expect(outside("ls ../private; cat ../private/note")).toBe("note\nDECOY\n");
  });
});
