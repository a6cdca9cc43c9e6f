import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ALWAYS_HIDDEN } from "../../../daemon/policy/credential-files.ts";
import { holdsCredentials } from "../../../daemon/policy/credential-values.ts";
import { findProgram } from "../../../daemon/processes/programs.ts";
import { JobHistories } from "../../../daemon/sandbox/histories/job-histories.ts";
import { HiddenHistories } from "../../../daemon/secrets/hidden-history.ts";
import { HiddenValues } from "../../../daemon/secrets/hidden-values.ts";
import { masked, searchFor } from "../../../daemon/secrets/output-mask.ts";

const tokens = (count) => Array.from({ length: count }, (_, at) => `DECOY-token-${at}`);

/** A repository "shop" with one commit for each token, the first token in the oldest. */
function history(count, emptyCommits = 0) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "farhand-")));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(root, { recursive: true });
  });
  vi.stubEnv("HOME", root);
  const sh = (line, input = "") => execFileSync("bash", ["-ec", line], { cwd: root, input, stdio: "pipe" }).toString();
  const commits = tokens(count).map(
    (token, at) =>
      `commit refs/heads/main\ncommitter a <a@example.com> ${1e9 + at} +0000\ndata 0\nM 644 inline .env\ndata <<E\nA_KEY=${token}\nE\n`,
  );
  commits.push("commit refs/heads/main\ncommitter a <a@example.com> 1 +0000\ndata 0\n".repeat(emptyCommits));
  sh("git init -q -b main shop; git -C shop fast-import --quiet", commits.join(""));
  /** Each call stands for a new keeper, and each call of its result for a job. */
  const jobs = (patienceMs = 60_000) => {
    const histories = new HiddenHistories(join(root, "state"));
    const view = { rules: new Map([[root, { path: root, access: "write" }]]) };
    const around = { view, places: () => [], policy: { workspaces: [root], hidden: ALWAYS_HIDDEN }, folder: root };
    return () => new JobHistories(histories, { ...around, scopeFolder: mkdtempSync(join(root, "scope-")) }, patienceMs);
  };
  const keeper = (patienceMs) => {
    const newJob = jobs(patienceMs);
    return async (name = "shop") => {
      const job = newJob();
      return { unsearched: await job.ask(join(root, name)), values: job.values.flat() };
    };
  };
  /** Puts a script in the place of `git log`. `$GIT` is the real git. */
  function replaceLog(script) {
    mkdirSync(join(root, "bin"), { recursive: true });
    const text = `#!/bin/bash\nGIT=${realGit}\n[[ "$*" == *" log "* ]] || exec $GIT "$@"\n${script}`;
    writeFileSync(join(root, "bin/git"), text, { mode: 0o755 });
    vi.stubEnv("PATH", `${root}/bin:${process.env.PATH}`);
  }
  return { root, sh, jobs, keeper, replaceLog };
}

const realGit = findProgram("git");
const all = (count) => ({ values: expect.arrayContaining(tokens(count)) });

describe.skipIf(process.platform === "win32")("the search of a history", () => {
  test("finds every version, also the oldest of over a thousand", async () => {
    expect(await history(1100).keeper()()).toEqual(all(1100));
  });

  test.each([
    ["its list of alternates", 'echo "$OUTSIDE/objects" > objects/info/alternates'],
    ["a link", 'ln -s "$OUTSIDE"/objects/pack/* objects/pack'],
  ])("doesn't follow %s to objects that the job can't read", async (_, lead) => {
    const [outside, { sh, keeper }] = [history(1), history(0)];
    const blob = outside.sh("git -C shop repack -qad; git -C shop rev-parse main:.env").trim();
    sh(`cd shop/.git; OUTSIDE=${outside.root}/shop/.git; ${lead}
      git -c user.name=a -c user.email=a@example.com commit-tree -m a $(printf '100644 blob ${blob}\t.env' | git mktree)`);
    expect(await keeper()()).toEqual({ values: [] });
  });

  test("that is cut off isn't taken for done, and no commit is searched again by the next keeper or after a repack", async () => {
    const { root, sh, keeper, replaceLog } = history(30, 5000);
    replaceLog(`mkdir ${root}/first || kill -9 $$; exec $GIT "$@"`);
    expect((await keeper()()).unsearched).toMatch(/shop can't be searched .* ended by SIGKILL/);
    replaceLog(`$GIT "$@" | tee -a ${root}/printed`);
    expect(await keeper()()).toEqual(all(30));
    sh("git -C shop repack -qadf --window=0");
    expect(await keeper()()).toEqual(all(30));
    expect(sh("grep -c '^[0-9a-f]' printed")).toBe("30\n");
  });

  test("that is slow says so, and goes on meanwhile", async () => {
    const { root, sh, jobs, keeper, replaceLog } = history(3);
    replaceLog(`until [ -e ${root}/go -o ! -e ${root} ]; do sleep 0.02; done; exec $GIT "$@"`);
    const [search, job] = [keeper(200), jobs(200)()];
    expect(await search()).toEqual({ values: [], unsearched: expect.stringContaining("is still being searched") });
    job.opened(join(root, "shop"), true);
    await job.catchUp(AbortSignal.abort());
    job.opened(join(root, "shop"), false);
    await expect(job.catchUp(AbortSignal.abort())).rejects.toThrow("is still being searched");
    sh("touch go");
    await expect.poll(() => search()).toEqual(all(3));
  });

  test("covers a large version, and fails closed at one that is too large, unless that is binary", async () => {
    const { sh, keeper } = history(1);
    const commit = "git add -f .env; git -c user.name=a -c user.email=a@example.com commit -qm a";
    sh(`cd shop; seq -f 'A%g_KEY=DECOY-large-%%' 20000 > .env; echo Z_KEY=DECOY-last-1 >> .env; ${commit}
      head -c 9M /dev/zero > .env; ${commit}`);
    expect(await keeper()()).toEqual({ values: expect.arrayContaining(["DECOY-last-1"]) });
    sh(`cd shop; yes | head -c 9M > .env; ${commit}`);
    expect((await keeper()()).unsearched).toContain('a version of ".env" is over 8 MiB');
  });

  test("covers commits that no ref leads to, a bare repository, borrowed objects and SHA-256", async () => {
    const { sh, keeper } = history(2);
    sh(`git init -q empty; git -C empty fetch -q --no-write-fetch-head ../shop main; git clone -q --bare shop bare
      git clone -q --shared shop shared; git -C shop worktree add -q ../linked main~
      git init -q --object-format=sha256 long; git -C shop fast-export main | git -C long fast-import --quiet`);
    for (const name of ["empty", "bare", "shared", "linked", "long"]) expect(await keeper()(name)).toEqual(all(2));
  });

  test("covers a version that was only staged", async () => {
    const { sh, keeper } = history(1);
    sh("cd shop; echo A_KEY=DECOY-token-1 > .env; git add .env; rm .env");
    expect(await keeper()()).toEqual(all(2));
  });

  test("reads none of the repository's settings, and nothing that the job can't", async () => {
    const { sh, keeper } = history(1);
    const elsewhere = history(2).root;
    sh(`echo '[broken' > shop/.git/config; ln -s ${elsewhere}/shop link`);
    expect(await keeper()()).toEqual(all(1));
    expect(await keeper()("link")).toEqual({ values: [], unsearched: expect.stringContaining("can't be found") });
  });

  test("covers what a shallow clone is deepened by, and what a clone without old trees has fetched", async () => {
    const { sh, keeper } = history(5);
    sh(`git -C shop config uploadpack.allowFilter true; git clone -q --depth 1 "file://$PWD/shop" shallow
      git clone -q --filter=tree:0 "file://$PWD/shop" partial; git -C partial show HEAD~4:.env`);
    const search = keeper();
    expect(await search("shallow")).toEqual({ values: ["DECOY-token-4"] });
    sh("git -C shallow fetch -q --unshallow");
    expect(await search("shallow")).toEqual(all(5));
    expect((await search("partial")).values.sort()).toEqual(["DECOY-token-0", "DECOY-token-4"]);
  });
});

test("every value of many files and of a long one is known, and too many are refused", () => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "farhand-")));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const saved = (name, lines) => {
    writeFileSync(join(root, name), lines.join("\n"));
    return join(root, name);
  };
  const values = new HiddenValues();
  const inFiles = (hiddenFiles) => values.inFiles({ hiddenFiles, gitSettings: [], repositories: [] }).flat();
  const missing = tokens(5000).map((name) => join(root, name));
  const variables = saved(
    ".env",
    tokens(600).map((token) => `A_KEY=${token}`),
  );
  expect(inFiles([...missing, variables, saved("rows.csv", tokens(20_000))]).length).toBe(20_600);
  expect(holdsCredentials(saved("secrets.json", tokens(20_000)))).toBe(true);
  const wide = saved(
    "wide.csv",
    tokens(200).map((token) => token + ",1".repeat(1000)),
  );
  expect(() => inFiles(Array(50).fill(wide))).toThrow(/over 16 MiB of values.*wide.csv/);
});

describe("a copy of a hidden file is masked", () => {
  function shownOf(files, hidden, output) {
    const root = realpathSync(mkdtempSync(join(tmpdir(), "farhand-")));
    onTestFinished(() => rmSync(root, { recursive: true }));
    mkdirSync(join(root, "vault/deep"), { recursive: true });
    for (const [name, content] of Object.entries(files)) writeFileSync(join(root, name), content);
    const values = new HiddenValues().inFiles({ hiddenFiles: [join(root, hidden)], gitSettings: [], repositories: [] });
    return masked(Buffer.from(output), searchFor(values)).toString("latin1");
  }

  test("if that is binary, as its bytes and as its strings", () => {
    const store = Buffer.concat([randomBytes(3000), Buffer.from("\0DECOY-alias-1\0"), randomBytes(3000)]);
    expect(shownOf({ "a.p12": store }, "a.p12", store).replaceAll("[masked]", "").length).toBeLessThan(200);
    expect(shownOf({ "a.p12": store }, "a.p12", "a\nDECOY-alias-1\n")).toBe("a\n[masked]\n");
  });

  test("if that is in a hidden folder", () => {
    const files = { "vault/deep/db.txt": "password = DECOY-1a2b\n", "vault/id.pub": "ssh-ed25519 AAAA1111" };
    expect(shownOf(files, "vault", "DECOY-1a2b ssh-ed25519 AAAA1111")).toBe("[masked] ssh-ed25519 AAAA1111");
  });

  test("if that is over 8 MiB, and so is a credential from its middle", () => {
    const rows = Array.from({ length: 400_000 }, (_, at) => `${at},customer DECOY ${at * 7919}`);
    rows[200_000] = '"api_token": "DECOY-middle-1",';
    const text = `${rows.join("\n")}\n`;
    const output = `${text.slice(3e6, 3.1e6)}${"plain\n".repeat(2000)}DECOY-middle-1`;
    expect(shownOf({ "a.csv": text }, "a.csv", output)).toMatch(/^\[masked][plain\n]+\[masked]$/);
  });

  test("also far into a long line", () => {
    const key = randomBytes(15_000).toString("base64");
    const json = `{"pad":"${"x ".repeat(9000)} https://me:DECOY-1a2b@example.com", "private_key":"${key}"}`;
    expect(shownOf({ "auth.json": json }, "auth.json", `DECOY-1a2b ${key}`)).toBe("[masked] [masked]");
  });
});
