import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { formatHostRule, matchesHost, parseHostRule, readHostRule } from "../../../daemon/policy/host-rule.ts";
import { parsePolicy, readPolicy } from "../../../daemon/policy/policy.ts";
import { draftPolicy } from "../../../daemon/policy/policy-text.ts";
import { scratchFolder } from "./scratch.ts";

const hosts = (...texts) => texts.map(parseHostRule);
const RULE = { store: "file", methods: [], paths: [], approval: false, outsiders: "ask", exposed: false };

function fileWith(text) {
  const path = join(scratchFolder(), "policy.toml");
  if (text) writeFileSync(path, text);
  return path;
}

test("the template says what the defaults are", () => {
  const path = fileWith("");
  draftPolicy(path, {}).save();
  expect(readPolicy(path)).toEqual(parsePolicy({ workspaces: [] }, path));
});

test.each(["\n", "\r\n"])(
  "edits keep the owner's comments, and tell a secret's hosts from the policy's (%j)",
  (newline) => {
    const before = `workspaces = ["~/code"] # mine
public_hosts = [
  # for the shop
  'GitHub.com', # not "]"
  "old.example:443",
]

[secrets.GONE]
hosts = ["gone.example"]

# the deploy key
[secrets.KEPT]
hosts = ["kept.example"] # only here
approval = false # for now
`;
    const path = fileWith(before.replaceAll("\n", newline));
    draftPolicy(path, {
      addHosts: hosts("[::1]:80"),
      addPublicHosts: hosts("github.com", "new.example"),
      removeHosts: hosts("old.example"),
      removeSecrets: ["GONE"],
      setSecrets: {
        KEPT: { ...RULE, store: "keychain", hosts: hosts("kept.example"), approval: true },
        NEW: { ...RULE, hosts: hosts("a.example", "b.example"), methods: ["get"] },
      },
    }).save();
    const after = `workspaces = ["~/code"] # mine
public_hosts = [
  # for the shop
  'GitHub.com', # not "]"
  "new.example",
]
hosts = ["[::1]:80"]

# the deploy key
[secrets.KEPT]
hosts = ["kept.example"] # only here
approval = true # for now

[secrets.NEW]
hosts = ["a.example", "b.example"]
store = "file"
methods = ["GET"]
`;
    expect(readFileSync(path, "utf8")).toBe(after.replaceAll("\n", newline));
  },
);

test("a change that was drafted first doesn't undo one that was saved meanwhile", () => {
  const path = fileWith("workspaces = []\n");
  const drafts = ["a.example", "b.example"].map((host) => draftPolicy(path, { addHosts: hosts(host) }));
  for (const draft of drafts) draft.save();
  expect(readPolicy(path).hosts).toEqual(hosts("a.example", "b.example"));
});

test("an edit that would change the file's meaning is refused", () => {
  const path = fileWith('workspaces = []\nsecrets = { A = { hosts = ["a.example"] } }\n');
  expect(() => draftPolicy(path, { removeSecrets: ["A"] })).toThrow("Make the change in an editor");
});

test.each([
  ['hosts = ["https://a.example"]', /"hosts" must be a list of hosts.*holds "https:\/\/a.example"/],
  ["[secrets.A]\nhost = []", /unknown setting "secrets.A.host".*\nDid you mean "hosts"/],
  ["[secrets.A]\nmax_jobs = 1", /Move it above the first line in \[brackets\]/],
  ['[secrets]\nA = "hunter2"', /^(?!.*hunter2).*"secrets.A" must be a table/s],
  ['[secrets."A-B"]', /can't be a secret's name/],
])("a mistake is named: %j", (text, message) => {
  expect(() => readPolicy(fileWith(`workspaces = []\n${text}\n`))).toThrow(message);
});

test("a host has one spelling, and a rule covers no lookalike", () => {
  const spelled = ["Bücher.Example.", "0x7f.1:80", "0:0::1", "*.A.example:443"].map(parseHostRule).map(formatHostRule);
  expect(spelled).toEqual(["xn--bcher-kva.example", "127.0.0.1:80", "[::1]", "*.a.example:443"]);
  expect(["", "*", "*.com", "*.0.1", "a:0", "a:65536", "u@a", "a/b", "a b", "a..b"].filter(readHostRule)).toEqual([]);
  const covered = (rule, ...names) => names.filter((name) => matchesHost(parseHostRule(rule), name, 443));
  expect(covered("a.example", "A.example.", "xa.example", "x.a.example", "a.example.x")).toEqual(["A.example."]);
  expect(covered("*.a.example", "a.example", "xa.example", "*.a.example", "x.y.a.example")).toEqual(["x.y.a.example"]);
  expect(covered("a.example:80", "a.example")).toEqual([]);
});
