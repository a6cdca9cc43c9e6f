import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { JobSchema, JobState, Reach, Trust } from "../../../common/gen/farhand/v1/job_pb.ts";
import { checkJob } from "../../../daemon/policy/check.ts";
import { hiddenTest } from "../../../daemon/policy/hidden-names.ts";
import { parsePolicy, readPolicy } from "../../../daemon/policy/policy.ts";
import { draftPolicy } from "../../../daemon/policy/policy-text.ts";
import { loadProfile } from "../../../daemon/policy/profile.ts";
import { scratchFolder } from "./scratch.ts";

const OUTSIDERS = { trust: Trust.OUTSIDER, scope: "theirs", reach: Reach.OWN_FOLDER_ONLY };

function machine(settings = {}, sandbox = "bubblewrap") {
  const root = scratchFolder();
  for (const folder of ["code/shop", "code/state", "code-private/deep", "notes"]) {
    mkdirSync(join(root, folder), { recursive: true });
  }
  symlinkSync("../code-private/deep", join(root, "code/out"));
  symlinkSync("../code-private/new", join(root, "code/dangling"));
  symlinkSync("shop/new", join(root, "code/inward"));
  symlinkSync("loop", join(root, "code/loop"));
  const workspaces = [join(root, "code"), join(root, "notes"), join(root, "code/out")];
  const policy = parsePolicy({ workspaces, timeout_seconds: 60, ...settings }, "policy.toml");
  const findJob = (id) => (id === "server" ? { isCommand: 1, scope: "mine" } : undefined);
  const verdict = (kind, value, fields = {}) => {
    const job = create(JobSchema, { trust: Trust.OWNER, operation: { case: kind, value }, ...fields });
    return checkJob(job, { policy, home: join(root, "code/state"), findJob, sandbox: { kind: sandbox } });
  };
  const check = (...job) => {
    const { end, path = "granted" } = verdict(...job);
    return (end ? `${JobState[end.state]}: ${end.reason}` : path).replaceAll(root, "");
  };
  return { root, verdict, check };
}

function policyFile(text) {
  const path = join(scratchFolder(), "policy.toml");
  writeFileSync(path, text);
  return path;
}

test.each(["../code-private/x", "out/x", "out/../x", "dangling", "missing/../out/x", "state/policy.toml"])(
  "a write to %s is denied",
  (path) => expect(machine().check("write", { path })).toMatch(/^DENIED/),
);

const hiddenBy = (entry) => hiddenTest(parsePolicy({ workspaces: ["~/code"], hidden: [entry] }, "policy.toml").hidden);

test.each([
  ...["~/code/shop/payroll", "$HOME/code/shop/payroll/", join(homedir(), "code/shop/payroll"), "./shop/payroll"],
  ...["shop//payroll", "/shop/./payroll", "code/shop/payroll", "~/code/*/payroll"],
])("the hidden entry %s hides that folder, beside the built-in patterns", (entry) => {
  expect(["shop/payroll", "shop/src", ".netrc"].map((path) => hiddenBy(entry)(path, true))).toEqual([
    true,
    false,
    true,
  ]);
});

test.each([
  ...["~/other/payroll", "~/code", "../payroll", "shop\\payroll", "*.{key,pem}", " .env", "$CODE/payroll"],
  ...["shop/.git/config", "node_modules/a/token", "shop\\.env", "shop/.", "*.key, *.pem", "*.key *.pem"],
  ...["[a-Z]*.txt", "[[:digit:]].txt", "^secret.*$", "*.(key|pem)", "D:/other/payroll", "file:///code/payroll"],
])("the hidden entry %j could never match, and is refused", (entry) => {
  expect(() => hiddenBy(entry)).toThrow(/of "hidden" can never match: /);
});

test("outside the home folder, a full path in no workspace is told from a path at a workspace's top", () => {
  const root = scratchFolder();
  const hidden = (entry, workspace) =>
    hiddenTest(parsePolicy({ workspaces: [workspace], hidden: [entry] }, "p").hidden);
  for (const entry of ["/srv/other/payroll", "/srv/*/payroll", "/etc/passwd"])
    expect(() => hidden(entry, "/srv/code"), entry).toThrow("it is in no workspace");
  mkdirSync(join(root, "etc"));
  expect(hidden("/etc/passwd", root)("etc/passwd", false)).toBe(true);
  expect(hidden("./srv/payroll", "/srv/code")("srv/payroll", true)).toBe(true);
  expect(["keys", "app/keys"].map((path) => hidden("/app/keys", "/app")(path, true))).toEqual([true, true]);
});

test("brackets in a hidden entry are a set of characters, or part of the name", () => {
  expect(["app/[id]/a", "app/i/a", "app/x/a"].filter((path) => hiddenBy("app/[id]/a")(path, false))).toHaveLength(2);
  expect(["a.txt", "b.txt"].filter((path) => hiddenBy("[^a].txt")(path, false))).toEqual(["b.txt"]);
});

test.each([
  { public_hosts: ["localhost:80"] },
  { public_hosts: ["10.0.0.1"] },
  { secrets: { A: { methods: ["GTE"] } } },
  { secrets: { A: { paths: ["/a?b=c"] } } },
])("%j could never match, and is refused", (settings) => {
  expect(() => parsePolicy({ workspaces: [], ...settings }, "policy.toml")).toThrow(/but holds "/);
});

test("an exception opens a built-in pattern, and a file of settings", () => {
  expect(hiddenBy("!.env.test")(".env.test", false)).toBe(false);
  expect([hiddenBy("!.npmrc"), hiddenBy("other")].map((test) => test(".npmrc", false, () => true))).toEqual([
    false,
    true,
  ]);
});

test("paths inside a workspace are granted where they really lead", () => {
  const { check } = machine();
  expect(check("write", { path: "inward" })).toBe("/code/shop/new");
  expect(check("write", { path: "../notes/a/b" })).toBe("/notes/a/b");
  expect(check("read", { path: "loop" })).toMatch(/^FAILED/);
});

test("a folder is a workspace's child or its own name, and a missing one is named", () => {
  const { root, check } = machine();
  expect(["", "shop", "notes"].map((folder) => check("command", {}, { folder }))).toEqual([
    "/code",
    "/code/shop",
    "/notes",
  ]);
  expect(check("command", {}, { folder: "shoq" })).toMatch(/^FAILED.*"shoq".*\/code, \/notes/);
  expect(check("command", { cwd: join(root, "notes") }, { folder: "shoq" })).toBe("/notes");
  expect(check("command", { cwd: "nowhere" })).toMatch(/^FAILED.*\/code\/nowhere/);
  expect(check("command", {}, { folder: root })).toMatch(/^DENIED/);
});

test("what the machine can't honour is denied by name", () => {
  const { check } = machine();
  expect(check("command", { secrets: ["NPM_TOKEN"] })).toMatch(/^DENIED.*NPM_TOKEN/);
  expect(check("command", { secrets: ["constructor"] })).toMatch(/^DENIED.*constructor/);
  expect(check("command", { profile: "roomy" })).toMatch(/^DENIED.*roomy/);
  expect(check("command", { profile: "../policy" })).toMatch(/^DENIED.*no sandbox profile/);
});

test.each([
  [{}, "bubblewrap", "", true, []],
  [{}, "bubblewrap", "read-only", true, []],
  [{}, "bubblewrap", "full", false, ["unconfined"]],
  [{ allow_unconfined: true }, "bubblewrap", "full", false, ["unconfined"]],
  [{ profile: "read-only" }, "bubblewrap", "workspace", true, ["profile:workspace"]],
  [{ profile: "full" }, "bubblewrap", "", false, ["unconfined"]],
  [{ profile: "full" }, "bubblewrap", "workspace", true, []],
  [{ profile: "full", allow_unconfined: true }, "bubblewrap", "", false, []],
  [{}, "none", "", false, ["unconfined"]],
  [{ allow_unconfined: true }, "none", "", false, []],
  [{ allow_unconfined: true }, "none", "read-only", false, ["unconfined"]],
])(
  "with %j and sandbox %s, asking for %j is confined: %s, and needs %j",
  (settings, sandbox, profile, confined, needs) => {
    expect(machine(settings, sandbox).verdict("command", { profile })).toMatchObject({ confined, needs });
  },
);

test("with no sandbox, file jobs need approval too", () => {
  expect(machine({}, "none").verdict("read", { path: "x" }).needs).toEqual(["unconfined"]);
});

test("the owner's own profile needs approval only if it gives more than the policy's", () => {
  const { root, verdict, check } = machine();
  const profiles = {
    tight: 'network = "none"\nhide = ["~/x"]',
    wide: 'read = ["/srv"]',
    root: 'read = ["/"]',
    loop: 'extends = "loop"',
  };
  mkdirSync(join(root, "code/state/profiles"));
  for (const [name, text] of Object.entries(profiles))
    writeFileSync(join(root, `code/state/profiles/${name}.toml`), text);
  expect(["tight", "wide"].map((profile) => verdict("command", { profile }).needs)).toEqual([[], ["profile:wide"]]);
  expect(check("command", { profile: "root" })).toMatch(/^DENIED.*"read" must be a list/);
  expect(check("command", { profile: "loop" })).toMatch(/^DENIED.*extends itself/);
});

test("a secret may need approval, or be kept from an outsider's work", () => {
  const secrets = { FREE: {}, ASK: { approval: true }, OPEN: { exposed: true }, MINE: { outsiders: false } };
  const { verdict, check } = machine({ secrets: { ...secrets, SHARED: { outsiders: true } } });
  const all = { secrets: Object.keys(secrets) };
  expect(verdict("command", all, { trust: Trust.OWNER }).needs).toEqual(["secret:ASK", "secret:OPEN"]);
  expect(check("command", all, OUTSIDERS)).toMatch(/^DENIED.*MINE.*outsider/);
  expect(verdict("command", { secrets: ["FREE", "SHARED"] }, OUTSIDERS).needs).toEqual(["secret:FREE"]);
});

test("an outsider's job gets its own folder, and the owner's files only with approval", () => {
  const { root, verdict, check } = machine();
  const clone = { name: "shop", original: join(root, "code/shop") };
  const wider = [Reach.UNSPECIFIED, Reach.OWN_FOLDER, Reach.BOTH].map((reach) => ({ reach }));
  for (const kind of ["command", "read", "write", "edit"]) {
    const job = (fields) => [kind, { path: "a" }, { ...OUTSIDERS, ...fields }];
    for (const fields of [...wider, { clone: { ...clone, readable: [join(root, "notes")] } }])
      for (const trust of [Trust.OUTSIDER, Trust.UNSPECIFIED])
        expect(check(...job({ ...fields, trust }))).toMatch(/^DENIED.*only its own folder/);
    expect(verdict(...job({ clone })).needs).toEqual([]);
    expect(verdict(...job({ reach: Reach.IN_PLACE })).needs).toEqual(["workspaces"]);
  }
  const preparing = (value) =>
    verdict("folderWork", { work: { case: "prepare", value } }, { ...OUTSIDERS, reach: Reach.OWN_FOLDER }).needs;
  expect([preparing({ committedOnly: true }), preparing({})]).toEqual([[], ["workspaces"]]);
});

test("a command may ask for less time than the policy gives, never more", () => {
  const { verdict } = machine();
  const granted = [0, 5, 600].map((timeoutSeconds) => verdict("command", { timeoutSeconds }).timeoutSeconds);
  expect(granted).toEqual([60, 5, 60]);
});

test.each(["input", "output"])("an %s job reaches only commands of its own scope", (kind) => {
  const { check } = machine();
  expect(check(kind, { jobId: "server" }, { scope: "mine" })).toBe("granted");
  expect(check(kind, { jobId: "server" }, { scope: "other" })).toMatch(/^FAILED/);
});

test.each([
  ["workspaces = []\nmax_job = 2", /unknown setting "max_job".*Did you mean "max_jobs"/s],
  ["workspaces = []\nmax_jobs = 0", /"max_jobs" must be a whole number from 1/],
  ['workspaces = ["code"]', /absolute/],
  ['workspaces = ["/tmp/.."]', /root folder/],
  ["max_jobs = 1", /"workspaces" must be a list/],
  ["workspaces = [", /line 1/],
])("the policy %j is refused with its mistake", (text, mistake) => {
  expect(() => readPolicy(policyFile(text))).toThrow(mistake);
});

test("adding a workspace keeps every comment beside what it describes", () => {
  const path = policyFile(`# mine\nworkspaces = [ '/a]', # first\n  # about b\n "/b" ] # after\nmax_jobs = 2\n`);
  draftPolicy(path, { addWorkspaces: ['/c "$&"', "/b"] }).save();
  draftPolicy(path, { addWorkspaces: ["/b"], asDefault: true }).save();
  expect(readFileSync(path, "utf8")).toBe(
    `# mine\nworkspaces = [\n  # about b\n  "/b",\n  '/a]', # first\n  "/c \\"$&\\"",\n] # after\nmax_jobs = 2\n`,
  );
});

test("a job gets macOS's check of certificates only by approval, and keeps its usual profile", () => {
  const { verdict, root } = machine({}, "seatbelt");
  const asking = (fields) => verdict("command", { line: "go get", profile: "macos-trust" }, fields);
  expect(loadProfile("workspace", root).macos).toEqual({ trustService: false, anyPort: false });
  expect(asking()).toMatchObject({ profile: "workspace", needs: ["macos-trust"] });
  expect(asking({ profile: "read-only" })).toMatchObject({ profile: "read-only", needs: ["macos-trust"] });
  expect(asking(OUTSIDERS).end.state).toBe(JobState.DENIED);
});
