import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { likelyHosts } from "../../../daemon/cli/likely-hosts.ts";
import { formatHostRule } from "../../../daemon/policy/host-rule.ts";
import { scratchFolder } from "./scratch.ts";

function offered(files, env = {}) {
  const root = scratchFolder();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  }
  return likelyHosts([join(root, "work")], join(root, "home"), env).map(({ rule }) => formatHostRule(rule));
}

test("remotes and the owner's registries are found, and a repository's own registry is not", () => {
  const files = {
    "home/.npmrc": "@acme:registry=https://npm.example/@acme/\n//other.example/:_authToken=a.b\n",
    "home/.config/pip/pip.conf": "[global]\nextra-index-url =\n  https://a.example/simple\n  https://b.example:8443\n",
    "work/shop/.npmrc": "registry=https://planted.example\n",
    "work/shop/.git/config":
      '[remote "a"]\n url = git@scp.example:a/b\n pushurl = ssh://git@ssh.example:2222/a\n url = ../b\n[lfs]\n url = https://lfs.example\n',
    "work/tree/.git": "gitdir: ../../main/.git/worktrees/tree\n",
    "main/.git/worktrees/tree/commondir": "../..\n",
    "main/.git/config": '[remote "origin"]\n url = https://main.example/a.git\n',
  };
  expect(offered(files, { GOPROXY: "https://go.example,direct" })).toEqual([
    "npm.example",
    "a.example",
    "b.example:8443",
    "go.example",
    "scp.example",
    "ssh.example",
    "main.example",
  ]);
});

test("the default registries are offered for the toolchains on the PATH, and for no others", () => {
  const bin = scratchFolder();
  for (const name of ["cargo", "uv"]) writeFileSync(join(bin, name), "", { mode: 0o755 });
  expect(offered({}, { PATH: bin })).toEqual([
    "pypi.org",
    "files.pythonhosted.org",
    "index.crates.io",
    "static.crates.io",
  ]);
});

test.each(["me:pa.ss", "to.ken", "me:pa.ss/wo.rd", "to.ken/x", "me:p@ss.word", "a.b:1#c", "a.b,c", "to.ken/"])(
  "no part of the credentials %s is taken for a host",
  (credentials) => {
    const found = offered({ "home/.npmrc": `registry=https://${credentials}@npm.example/x\n` });
    expect(found.filter((host) => host !== "npm.example")).toEqual([]);
  },
);
