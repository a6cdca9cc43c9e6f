import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { findProgram } from "../../daemon/processes/programs.ts";
import { PROGRAMS } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { canSandbox, startSandboxed, USERS } from "../support/sandboxed-machine.ts";
import { startLinked } from "../support/test-brain.ts";

const IDENTITY = `git config --global user.name 'Ada "L" B'; git config --global user.email ada@example.com`;
const WITH_NODE = { PATH: `${dirname(process.execPath)}:/usr/bin:/bin` };

async function serve(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, "listening");
  return `127.0.0.1:${server.address().port}`;
}

function everyCommandLine() {
  const read = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8");
    } catch {
      return "";
    }
  };
  return readdirSync("/proc").map(read).join("\n");
}

describe.runIf(canSandbox && has("curl")).each(USERS)("as $user", ({ uid }) => {
  test("a scope's jobs share a loopback and a /tmp, which no other scope sees", async () => {
    const { brain, machine, inside, refused } = await startSandboxed({ uid, environment: WITH_NODE });
    const owners = await serve((_request, response) => response.end("DECOY"));
    brain.start(`echo kept > /tmp/note; node -e 'http.createServer((_, out) => out.end("dev\\n")).listen(3000)'`);
    await expect.poll(async () => (await brain.run("curl -s localhost:3000")).text).toBe("dev\n");
    await inside("! curl -s localhost:3000 && test ! -e /tmp/note", {}, { scope: "other" });
    await refused([`curl -fs ${owners}`, `curl -fs --noproxy '' ${owners}`]);
    expect(await (await fetch(`http://${owners}`)).text()).toBe("DECOY");
    expect(await inside("tail -n +3 /proc/net/dev | cut -d: -f1 | grep -w lo; tail -n +2 /proc/net/route")).toMatch(
      /^ *lo\n$/,
    );

    // Once a loopback host is listed, the loopback goes through the proxy, which must still find the scope's own.
    await machine.cli("allow", owners);
    expect(await inside(`curl -fs ${owners} localhost:3000`)).toBe("DECOYdev\n");

    process.kill(machine.keeperPids()[0], "SIGTERM");
    await expect.poll(machine.keeperPids).toEqual([]);
    expect(await inside("cat /tmp/note")).toBe("kept\n");
  });

  test("a job's command and environment are in no process's arguments, and Ctrl-C reaches only the job", async () => {
    const { brain, inside } = await startSandboxed({ uid });
    const line = `trap 'echo caught; exit 9' INT; echo "$HTTPS_PROXY"; while :; do sleep 0.05; done # unseen-${uid}`;
    const jobId = brain.start(line, { pty: true });
    await expect.poll(() => brain.report(jobId).text).toMatch(/^http:.*\r\n/);
    expect(everyCommandLine()).toContain("--as-pid-1");
    for (const text of [`unseen-${uid}`, brain.report(jobId).text.trim()])
      expect(everyCommandLine()).not.toContain(text);
    expect(await inside("ls /proc/$$/fd; :")).toBe("0\n1\n2\n");
    brain.offer("input", { jobId, data: Buffer.from("\x03") });
    expect(await brain.ended(jobId)).toMatchObject({ exitCode: 9, text: expect.stringContaining("caught") });

    const sleeper = brain.start("echo up; sleep 60", { pty: true });
    await brain.fetch(sleeper, { waitMs: 10_000 });
    brain.offer("input", { jobId: sleeper, data: Buffer.from("\x03") });
    expect(await brain.ended(sleeper)).toMatchObject({ state: "EXITED", exitCode: 130 });
    expect(await inside(`printf %s 'é "\\n' "$0 $#"\n echo " $LINENO"`)).toBe('é "\\nbash 0 2\n');
  });

  test("toolchains on the login PATH work, without the credentials beside them", async () => {
    const { inside, outside, refused } = await startSandboxed({
      uid,
      setUp: `cd; put() { mkdir -p "$(dirname "$1")"; echo "$2" > "$1"; chmod +x "$1"; }
        put .nvm/versions/node/v1/lib/cli.js 'echo nvm'; mkdir .nvm/versions/node/v1/bin
        ln -s ../lib/cli.js .nvm/versions/node/v1/bin/t1
        put .pyenv/shims/t2 'exec ~/.pyenv/versions/$(cat ~/.pyenv/version)/bin/t2'
        put .pyenv/version 3; put .pyenv/versions/3/bin/t2 'echo pyenv'
        put .cargo/bin/t3 'exec ~/.rustup/toolchains/stable/bin/t3'; put .rustup/toolchains/stable/bin/t3 'echo cargo'
        put ../brew/Cellar/t4/1/bin/t4 'echo brew'; mkdir ../brew/bin; ln -s ../Cellar/t4/1/bin/t4 ../brew/bin/t4
        put .local/share/pipx/venvs/t5/bin/t5 'cat ~/.local/share/pipx/venvs/t5/lib/name'
        put .local/share/pipx/venvs/t5/lib/name pipx; mkdir .local/bin; ln -s ~/.local/share/pipx/venvs/t5/bin/t5 .local/bin
        for f in .cargo/credentials.toml .local/share/keyrings/login .local/bin/.env ../brew/etc/my.cnf .netrc; do
          put $f DECOY; done
        echo 'PATH=~/.nvm/versions/node/v1/bin:~/.pyenv/shims:~/.cargo/bin:~/.local/bin:~:$PATH' > .bash_profile
        echo "PATH=$(dirname ~)/brew/bin:\\$PATH" >> .bash_profile`,
    });
    expect(await inside("t1; t2; t3; t4; t5")).toBe("nvm\npyenv\ncargo\nbrew\npipx\n");
    const decoys = [
      ".cargo/credentials.toml",
      ".local/share/keyrings/login",
      ".local/bin/.env",
      "../brew/etc/my.cnf",
      ".netrc",
    ];
    const reachable = [...decoys.map((path) => `cat ~/${path}`), "touch ~/.cargo/bin/new"];
    await refused(reachable);
    for (const line of reachable) outside(line);
  });

  test("a linked worktree commits as the owner, with hidden files in it and no stray ones", async () => {
    const { inside, outside, refused } = await startSandboxed({
      uid,
      setUp: `${IDENTITY}; git init -q ../main; git init -q ../other; cd ../main; echo DECOY > .env.test
        git add .; git commit -qm first; git worktree add -q ../work; cd ../work; echo DECOY > .env
        touch -d 2020-01-01 .env.test; git status -s`,
    });
    expect(await inside("git status --porcelain")).toBe("");
    await inside("git switch -qc task; echo a > a; git add -A; git commit -qam second");
    expect(outside("git -C ../main show --name-only --format='%an %ae' task")).toBe('Ada "L" B ada@example.com\n\na\n');
    expect(outside("git status --porcelain")).toBe("?? .env\n");

    await inside("mkdir forged; echo gitdir: ../../other/.git > forged/.git");
    const reachable = ["cat ../other/.git/HEAD", "cat ../main/.env.test", "touch ../main/.git/hooks/x", "echo >> .git"];
    reachable.push("echo >> ../main/.git/config", "echo >> ../main/.git/worktrees/work/commondir");
    await refused(reachable);
    for (const line of reachable) outside(line);
  });

  test("packages install from the owner's registry into a cache that lasts, then build, test and commit", async () => {
    const { machine, inside, outside } = await startSandboxed({
      uid,
      environment: WITH_NODE,
      setUp: `${IDENTITY}; git init -q; echo node_modules > .gitignore; mkdir ../package; cd ..
        echo '{"name": "answer", "version": "1.0.0"}' > package/package.json
        echo 'module.exports = 42' > package/index.js; tar czf answer.tgz package`,
    });
    const tarball = readFileSync(join(machine.root, "answer.tgz"));
    const registry = await serve((request, response) => {
      const dist = {
        tarball: `http://${registry}/answer.tgz`,
        shasum: createHash("sha1").update(tarball).digest("hex"),
      };
      const versions = { "1.0.0": { name: "answer", version: "1.0.0", dist } };
      response.end(request.url.endsWith(".tgz") ? tarball : JSON.stringify({ name: "answer", versions }));
    });
    await machine.cli("allow", registry);
    outside(`printf 'registry=http://${registry}/\\n//${registry}/:_authToken=DECOY\\n' > ~/.npmrc`);
    const scripts = { build: `node -p 'require("answer")' > built`, test: "grep 42 built" };
    writeFileSync(join(machine.workspace, "package.json"), JSON.stringify({ scripts, dependencies: { answer: "1" } }));

    const quiet = "export npm_config_audit=false npm_config_update_notifier=false";
    await inside(`${quiet}; npm install && npm run build && npm test && git add -A && git commit -qm built`);
    expect(outside("git status --porcelain; git ls-files")).toBe(
      ".gitignore\nbuilt\npackage-lock.json\npackage.json\n",
    );
    await inside(
      `${quiet}; npm ci --offline && ! grep -s DECOY ~/.npmrc $npm_config_userconfig`,
      {},
      { scope: "next" },
    );
    outside("test ! -e ~/.npm");
  });
});

test.runIf(canSandbox).each([
  ["missing", "", /needs bubblewrap.*sudo apt-get install bubblewrap/],
  ["failing", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1", /uid map: Permission denied.*sudo /],
  ["doing nothing", "exit 0", /ended with code 0.*sudo /],
])("with bubblewrap %s, nothing runs unasked and the fix is shown", async (_state, script, fix) => {
  const { brain, machine } = await startLinked({
    prepare(_brain, { root, env }) {
      const folder = join(root, "bin");
      mkdirSync(folder);
      for (const name of ["socat", "nsenter", "mkfifo"]) symlinkSync(findProgram(name), join(folder, name));
      if (script) writeFileSync(join(folder, "bwrap"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
      env.PATH = folder;
    },
  });
  const jobs = [brain.start("echo > ran"), brain.offer("write", { path: "written" })];
  await expect
    .poll(() => jobs.map((id) => brain.report(id)?.state))
    .toEqual(["AWAITING_APPROVAL", "AWAITING_APPROVAL"]);
  expect((await machine.cli("status")).stdout.replace(/\s+/g, " ")).toMatch(fix);
  expect(readdirSync(machine.workspace)).toEqual([]);
});

test.runIf(canSandbox)("a sandbox that breaks after the self-test fails the job, and runs nothing", async () => {
  const { brain, machine, outside } = await startSandboxed({
    setUp: `mkdir ~/tools; echo 'PATH=~/tools:$PATH' > ~/.bash_profile`,
  });
  outside(
    `printf '#!/bin/sh\\necho "bwrap: No permissions to create a new namespace" >&2' > ~/tools/bwrap; chmod +x ~/tools/*`,
  );
  expect(await brain.run("touch ran")).toMatchObject({
    state: "FAILED",
    reason: expect.stringMatching(/nothing ran.*sudo /),
  });
  expect(readdirSync(machine.workspace)).toEqual([]);
});

test.runIf(canSandbox)("a full disk during the self-test doesn't turn the sandbox off", async () => {
  const { outside } = await startSandboxed({});
  const doctor = `prlimit --fsize=0 '${process.execPath}' '${PROGRAMS["farhand-daemon"]}' doctor`;
  expect(outside(`${doctor} 2>&1 | cat`)).toContain("Jobs run in a bubblewrap sandbox");
});

test.runIf(canSandbox)("a confined job has a secret only if it names it, as a placeholder or masked", async () => {
  const { brain, machine, inside, outside } = await startSandboxed({});
  const daemon = `'${process.execPath}' '${PROGRAMS["farhand-daemon"]}'`;
  outside(`printf DECOY-bound | ${daemon} secret set TOKEN --host localhost:9 --store file`);
  outside(`printf 'DECOY-one\\nDECOY two\\nDECOY-three' | ${daemon} secret set PASSWORD --exposed --store file`);
  expect(await inside("env")).not.toMatch(/DECOY|TOKEN|PASSWORD/);
  const named = await inside("env", { secrets: ["TOKEN"] });
  expect(named).not.toContain("DECOY");
  expect(named).toMatch(/^TOKEN=\w+$/m);

  const halves = `printf %s "\${PASSWORD:0:4}"; sleep 0.2; echo "\${PASSWORD:4}"`;
  const line = `echo \${#PASSWORD}; echo "$PASSWORD"; echo $PASSWORD; ${halves}; set -x; : "$PASSWORD"`;
  const id = brain.start(line, { secrets: ["PASSWORD"] });
  await expect.poll(() => brain.report(id).state).toBe("AWAITING_APPROVAL");
  const [approval] = JSON.parse((await machine.cli("approvals", "--json")).stdout).items;
  await machine.cli("approve", approval.id);
  const { text } = await brain.ended(id);
  expect(text).toMatch(/^31\n(\[masked]\n){3}.*\[masked]/);
  expect(text).not.toMatch(/DECO|two|three/);
});
