import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { startProject } from "../support/project.ts";
import { canSandbox, startSandboxed } from "../support/sandboxed-machine.ts";
import { start } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";

const SHOP = `git init -q shop; cd shop; git config user.name a; git config user.email a@example.com
  echo engine-strict=true > .npmrc; echo STRIPE_KEY=DECOY-old-1 > .env.production; echo A=1 > .env.example
  git add -A; git commit -qm first; printf 'STRIPE_KEY=DECOY-new-2\\nDB_PASSWORD=DECOY\\n' > .env.production
  printf -- '-----BEGIN KEY-----\\nDECOYMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\\n' > tls.key; touch -d yesterday .env.production
  git add -A; git commit -qm second
  git rm -q tls.key; git commit -qm third; git remote add origin https://me:DECOY-token-3@example.invalid/shop.git`;
const HISTORY = `git log -p --all; git show HEAD~2:.env.production HEAD:.env.production HEAD~:tls.key
  git grep -a . HEAD~; git blame HEAD -- .env.production; git archive HEAD~ | tar -xO`;

describe.runIf(canSandbox)("credentials in a workspace", () => {
  test("no everyday command shows those in files, in git's settings or in history, under a released policy", async () => {
    const { brain, machine, outside, file } = await startSandboxed({
      setUp: `${SHOP}; mkdir -p app/.aws; cd app; echo //r.example.com/:_authToken=DECOY > .npmrc
        echo machine a login b password DECOY > .netrc; echo export STRIPE=DECOY-4 > .envrc; echo DECOY > .aws/credentials
        echo A_KEY=DECOY-6 > .env_prod; echo STRIPE=DECOY-7 > prod.env.bak; echo _authToken=DECOY-8 > .npmrc~`,
    });
    outside(
      `printf 'workspaces = ["%s"]\\nhidden = [".env", ".env.*", "!.env.example"]' "$PWD" > '${machine.home}/policy.toml'`,
    );
    const ran = await brain.run(`cd shop; git remote -v; git config -l; grep -r . --exclude-dir=objects; ${HISTORY}`);
    expect(ran.text).not.toContain("DECOY");
    for (const seen of [
      "https://me:[masked]@example.invalid",
      ".npmrc:engine-strict=true",
      "STRIPE_KEY=[masked]",
      "+A=1",
    ])
      expect(ran.text).toContain(seen);
    expect(ran.reason).toMatch(/secret import`. Never ask for the value/);
    expect((await file("read", { path: "shop/.git/config" })).text).toContain("me:[masked]@");
    expect(await file("read", { path: "shop/.git/config", wholeUpTo: 9999 })).toMatchObject({
      state: "DENIED",
      text: "",
    });
    expect(await file("read", { path: "shop/app/.npmrc" })).toMatchObject({ state: "DENIED" });
    expect(await brain.run("cd shop; git add -A && git status --short")).toMatchObject({ exitCode: 0, text: "" });

    outside(
      "cd shop; echo A_KEY=DECOY-undone-9 > .env.local; git add .env.local; git commit -qm oops; git reset -q --hard HEAD~",
    );
    expect((await brain.run("git -C shop show HEAD@{1}:.env.local")).text).toBe("A_KEY=[masked]\n");

    outside(`git init -q ~/far; cd ~/far; echo A_KEY=DECOY-far-10 > .env; git add .env
      git -c user.name=a -c user.email=a@example.com commit -qm a; git bundle create -q "$OLDPWD/far.bundle" HEAD`);
    const fetched = await brain.run("cd shop; git fetch -q ../far.bundle HEAD && git show FETCH_HEAD:.env");
    expect(fetched.text).toBe("A_KEY=[masked]\n");

    outside("echo _authToken=DECOY-5 >> shop/.npmrc");
    expect(await brain.run("cat shop/.npmrc")).toMatchObject({ exitCode: 1 });
  });

  test("nor does a script, a terminal or an included file of settings, however much else is hidden", async () => {
    const { brain, machine, outside } = await startSandboxed({
      setUp: `for name in scripted typed; do git init -q $name; cd $name; echo git show HEAD:.env > show.sh
        printf 'API_KEY=sk_DECOY_%s\\nPEM="-----BEGIN KEY-----\\nDECOYMIIEvQIBADANBgkq\\n"' $name | iconv -t utf-16 > .env
        git add -A; git -c user.name=a -c user.email=a@example.com commit -qm first; rm .env; cd ..; done
        cd typed; git config include.path more; git config -f .git/more http.extraHeader 'Authorization: Bearer DECOY-1'
        git config extensions.worktreeConfig true; git config --worktree remote.a.url https://me:DECOY-2@example.invalid
        for n in $(seq 110); do seq -f "customer $n %g" 500 > $n.csv; done`,
    });
    outside(`printf 'workspaces = ["%s"]\nhidden = ["*.csv"]' "$PWD" > '${machine.home}/policy.toml'`);
    const scripted = await brain.run("cd scripted; sh show.sh");
    const typed = await brain.run("git -C typed show HEAD:.env; git -C typed config -l", { pty: true });
    const text = (scripted.text + typed.text).replaceAll("\0", "");
    expect(text).not.toContain("DECOY");
    expect(text.match(/\[masked]/g)).toHaveLength(8);
  });

  test("nor a repository that a job clones, computes the name of or fetches into, whoever runs git", async () => {
    const { brain } = await startSandboxed({
      setUp: `for name in tmp home gone brief computed direct bare saved typed second; do git init -q $name; cd $name
        echo A_KEY=DECOY-$name-1 > .env; git add -A; git -c user.name=a -c user.email=a@example.com commit -qm first
        rm .env; git bundle create -q ../$name.bundle --all; cd ..; done; rm -rf tmp home gone brief bare typed second`,
    });
    const lines = [
      "git clone -q tmp.bundle /tmp/a; cat /tmp/a/.env",
      "git clone -q home.bundle ~/a; git -C ~/a show HEAD:.env",
      "git clone -q gone.bundle /tmp/b; git -C /tmp/b show HEAD:.env; rm -rf /tmp/b",
      "git clone -q brief.bundle /tmp/e; cat /tmp/e/.env; rm -rf /tmp/e",
      `perl -e 'chdir "compu" . "ted"; exec "g" . "it", "show", "HEAD:.env"'`,
      "cd dir*t; PATH=$(getconf PATH) git show HEAD:.env",
      "PATH=$(getconf PATH); git clone -q --bare bare.bundle /tmp/c; git --git-dir /tmp/c show HEAD:.env",
      "git -C saved show HEAD:.env > /tmp/saved; cat /tmp/saved",
      "cat /tmp/saved",
    ];
    for (const line of lines) expect([line, (await brain.run(line)).text]).toEqual([line, "A_KEY=[masked]\n"]);
    const fetches = `git init -q /tmp/d; PATH=$(getconf PATH); read -r id _ < <(git bundle list-heads typed.bundle)
      for name in typed second; do git -C /tmp/d fetch -q $PWD/$name.bundle HEAD; done; git -C /tmp/d show $id:.env`;
    expect((await brain.run(fetches, { pty: true })).text).toBe("A_KEY=[masked]\r\n");
  });

  test("nor an old value in another project that the line names, nor a repository with an odd path", async () => {
    const { brain } = await startSandboxed({
      setUp: `${SHOP}; echo 'key = "DECOY-old-1"' > built.js; cd ..; git init -q other; mkdir other/kit; cp -r shop/.git other/kit/data`,
    });
    expect((await brain.run("cat shop/built.js")).text).toBe('key = "[masked]"\n');
    for (const [scope, name] of ["caf\\xe9", "two\\nlines"].entries()) {
      const line = `d=/tmp/$'${name}'; mkdir "$d"; cp -r o*/kit/data "$d/.git"; git -C "$d" show HEAD~2:.env.production; rm -r "$d"`;
      const job = await brain.ended(brain.offer("command", { line }, { scope: `odd${scope}` }));
      expect(job.text).toBe("STRIPE_KEY=[masked]\n");
    }
  });

  test("nor a short password in any spelling, nor a token in the system's or the owner's own git settings", async () => {
    const folder = mkdtempSync(join(tmpdir(), "farhand-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const { brain } = await startSandboxed({
      environment: { GIT_CONFIG_SYSTEM: join(folder, "system") },
      setUp: `git config --system include.path "$PWD/site"; git config -f site http.extraHeader 'Authorization: Bearer DECOY-1a'
        git config -f dotfile github.token DECOY-2b; ln -s "$PWD/dotfile" ~/.gitconfig
        git config --global filter.f.clean 'crypt password=DECOY-3c'; git config -f team a.token DECOY-4d
        git config -f nested include.path team; git init -q shop; cd shop; git config include.path ../../nested
        git config sendemail.smtpPass DECOYa; git remote add origin 'https://me:DECOYb@example.invalid/a?token=DECOYc'
        printf 'export DB_PASSWORD="DECOYd"\\nDB_URL=mysql://me:DECOYe@db/a\\n' > .env; git add -A
        git -c user.name=a -c user.email=a@example.com commit -qm first; rm .env`,
    });
    const lines = [
      ...["cat ../site ../dotfile", "git config -l", "git config --get-regexp smtp", "git config sendemail.smtppass"],
      ...["git remote -v", "git log -pa", "git show HEAD:.env | tee /tmp/a", "set -ax; . /tmp/a; env | grep DB_"],
      `perl -e '($p) = $ENV{DB_URL} =~ /me:(\\w+)/; print qq({"password": "$p"} mysql://db:$ENV{DB_PASSWORD}\\@db\\n)'`,
    ];
    const { text, exitCode } = await brain.run(`cd shop; set -e; ${lines.join("\n")}`);
    expect({ text, exitCode }).toEqual({ text: expect.not.stringContaining("DECOY"), exitCode: 0 });
  });

  test.runIf(process.env.THOROUGH)("git is refused, and other commands run, until a history is searched", async () => {
    // The search waits in a stand-in for git.
    const folder = mkdtempSync(join(tmpdir(), "farhand-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const wait = `case "$*" in *--no-walk*) while [ -e ${folder}/held ]; do sleep 0.05; done; esac`;
    writeFileSync(join(folder, "git"), `#!/bin/sh\n${wait}\nexec /usr/bin/git "$@"`, { mode: 0o755 });
    const { brain, outside } = await startSandboxed({
      setUp: `${SHOP}; touch ${folder}/held; echo 'git show HEAD~:tls.key' > show.sh
        echo 'PATH=${folder}:$PATH' > ~/.bash_profile`,
    });
    const refused = await brain.run("cd shop; git show HEAD~:tls.key");
    expect(refused).toMatchObject({ exitCode: 128, reason: expect.stringContaining("is still being searched") });
    expect((await brain.run("cd shop; git status -s; sh show.sh; echo ran")).text).toMatch(
      /^\?\? show.sh\nfatal: .*still being searched.*\nran\n$/,
    );
    outside(`rm ${folder}/held`);
    const show = async () => (await brain.run("cd shop; git show HEAD~2:.env.production")).text;
    await expect.poll(show).toBe("STRIPE_KEY=[masked]\n");
  });

  test("a file that the owner saves or makes while a job runs stays out of its output, and is covered again", async () => {
    const { brain, outside } = await startSandboxed({ setUp: "echo KEY=first > .env; mkdir api" });
    const job =
      brain.start(`echo up; until [ -e done ]; do cat .env api/.env.local 2>/dev/null; done; cat .env api/.env*
      while cat .env >/dev/null; do sleep 0.05; done`);
    await brain.fetch(job, { waitMs: 60_000 });
    outside("echo KEY=DECOY-1 > new; mv new .env; echo TOKEN=DECOY-2 > new; mv new api/.env.local; touch done");
    const { text } = await brain.ended(job);
    expect(text).not.toContain("DECOY");
    expect(text).toMatch(/\[masked][\s\S]*Permission denied/);
  });

  test("a Worker's bearings and rules show none, also for an outsider and when it is sent back", async () => {
    const { run, tell, world } =
      await startProject(`${SHOP}; git checkout -qb fix-DECOY-new-2; echo 'Use DECOY-new-2' > AGENTS.md
      echo "APP_SECRET='DECOY horse battery staple 9'" > .env; git add AGENTS.md; git commit -qm 'Drop DECOY-old-1 and DECOY-token-3'
      git commit -q --allow-empty -m "$(seq -s '' 54) DECOY horse battery staple 9"; touch DECOY-new-2.log`);
    for (const fields of [{ ahead: true }, {}]) {
      const task = await run({ folder: "shop", ...fields });
      await world.outcome(await tell("steer", { task: (await task.view()).id, text: "Again." }));
      expect(task.news()[0]).toContain('"Drop [masked] and [masked]"');
      expect(task.requests().at(-1).transcript).not.toContain("DECOY");
    }
  });

  test("a clone's history shows none, and a Worker can't write a mask over a value", async () => {
    const { run, sh } = await startProject(`${SHOP}; echo 'password: DECOY-new-2' > app.yml
      echo API_KEY=DECOY-built-6 > .env; printf '.env\\ndist\\n' > .gitignore; mkdir dist; echo DECOY-built-6 > dist/a.js`);
    const task = await run(
      { folder: "shop" },
      start(`git remote -v; ${HISTORY}; cat dist/a.js`),
      calls(["read", { path: "app.yml" }]),
      calls(["write", { path: "app.yml", content: "password: [masked]\nport: 1\n" }]),
      start("echo 'password: [masked]' > app.yml"),
      calls(["edit", { path: "app.yml", old: "password:", new: "port: 1\npassword:" }]),
    );
    const news = task.news();
    expect(news[0]).toMatch(/\.env\.production.*secret import`. Never ask/);
    expect(news[2]).toContain("password: [masked]");
    for (const refused of [news[3], news[4]]) expect(refused).toContain("writing it would replace that value");
    expect(task.requests().at(-1).transcript).not.toContain("DECOY");
    await task.cli("accept");
    expect(sh("cat shop/app.yml")).toBe("port: 1\npassword: DECOY-new-2\n");
  });
});
