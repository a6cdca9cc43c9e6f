import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ALWAYS_HIDDEN } from "../../../daemon/policy/credential-files.ts";
import { holdsCredentials } from "../../../daemon/policy/credential-values.ts";
import { findProgram } from "../../../daemon/processes/programs.ts";
import { HiddenValues } from "../../../daemon/secrets/hidden-values.ts";

const tokens = (count) => Array.from({ length: count }, (_, at) => `DECOY-token-${at}`);

/** A repository "shop" with one commit for each token, the first token in the oldest. */
function history(count) {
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
  sh("git init -q -b main shop; git -C shop fast-import --quiet", commits.join(""));
  /** Each call stands for a new keeper. */
  const keeper = (patienceMs = 60_000) => {
    const values = new HiddenValues(join(root, "state"), patienceMs);
    return async (name = "shop", line = "git log") => {
      const sources = { hiddenFiles: [], gitSettings: [], repositories: [join(root, name || "shop")] };
      const policy = { workspaces: [root], hidden: ALWAYS_HIDDEN };
      const found = await values.inHistory(sources, policy, join(root, name), { line });
      return { ...found, values: found.values.flat() };
    };
  };
  /** Puts a script in the place of `git log`. `$GIT` is the real git. */
  function replaceLog(script) {
    mkdirSync(join(root, "bin"), { recursive: true });
    const text = `#!/bin/bash\nGIT=${realGit}\n[[ "$*" == *" log "* ]] || exec $GIT "$@"\n${script}`;
    writeFileSync(join(root, "bin/git"), text, { mode: 0o755 });
    vi.stubEnv("PATH", `${root}/bin:${process.env.PATH}`);
  }
  return { root, sh, keeper, replaceLog };
}

const realGit = findProgram("git");
const all = (count) => ({ values: expect.arrayContaining(tokens(count)) });

describe.skipIf(process.platform === "win32")("the search of a history", () => {
  test("finds every version, also the oldest of over a thousand", async () => {
    expect(await history(1100).keeper()()).toEqual(all(1100));
  });

  test("that is cut off isn't taken for done, and the next keeper goes on from its last commit", async () => {
    const { root, sh, keeper, replaceLog } = history(30);
    replaceLog('$GIT "$@" | head -n 30; kill -9 $$');
    expect((await keeper()()).unsearched).toMatch(/shop can't be searched .* ended by SIGKILL/);
    replaceLog(`$GIT "$@" | tee ${root}/printed`);
    expect(await keeper()()).toEqual(all(30));
    expect(sh("grep -c '^:' printed")).toBe("21\n");
  });

  test("that is slow says so, and goes on meanwhile", async () => {
    const { root, sh, keeper, replaceLog } = history(3);
    replaceLog(`until [ -e ${root}/go -o ! -e ${root} ]; do sleep 0.02; done; exec $GIT "$@"`);
    const search = keeper(500);
    expect(await search()).toEqual({ values: [], unsearched: expect.stringContaining("is still being searched") });
    expect(await search("shop", "cd a && git add -A; git commit -qm 'git show; -v'")).toEqual({ values: [] });
    for (const line of ["git status -v", "git add a; make", 'git commit -m "$(git show HEAD:.env)"'])
      expect(await search("shop", line)).toHaveProperty("unsearched");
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

  test("covers a repository that only a script names, and a fetch that leaves no ref", async () => {
    const { sh, keeper } = history(2);
    sh(`echo 'git -C shop show HEAD:.env' > inner.sh; printf '#!/bin/sh\\nsh inner.sh' > outer
      echo '{ "scripts": { "old": "sh inner.sh" } }' > package.json; git init -q empty; git -C empty fetch -q ../shop`);
    const search = keeper();
    expect(await search("", "ls")).toEqual({ values: [] });
    for (const line of ["sh inner.sh", "./outer", "npm run old"]) expect(await search("", line)).toEqual(all(2));
    expect(await search("empty")).toEqual(all(2));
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
  const values = new HiddenValues(join(root, "state"));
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
