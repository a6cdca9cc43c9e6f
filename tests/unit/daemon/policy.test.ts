import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { JobSchema, JobState } from "../../../common/gen/farhand/v1/job_pb.ts";
import { checkJob } from "../../../daemon/policy/check.ts";
import { readPolicy } from "../../../daemon/policy/policy.ts";
import { draftPolicy } from "../../../daemon/policy/policy-text.ts";
import { scratchFolder } from "./scratch.ts";

function machine() {
  const root = scratchFolder();
  for (const folder of ["code/shop", "code/state", "code-private/deep", "notes"]) {
    mkdirSync(join(root, folder), { recursive: true });
  }
  symlinkSync("../code-private/deep", join(root, "code/out"));
  symlinkSync("../code-private/new", join(root, "code/dangling"));
  symlinkSync("shop/new", join(root, "code/inward"));
  symlinkSync("loop", join(root, "code/loop"));
  const policy = { workspaces: [join(root, "code"), join(root, "notes")], timeoutSeconds: 60 };
  const findJob = (id) => (id === "server" ? { isCommand: 1, scope: "mine" } : undefined);
  const verdict = (kind, value, fields = {}) => {
    const job = create(JobSchema, { operation: { case: kind, value }, ...fields });
    return checkJob(job, { policy, home: join(root, "code/state"), findJob });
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
  expect(check("command", { profile: "read-only" })).toMatch(/^DENIED.*read-only/);
  expect(check("command", { profile: "full" })).toBe("/code");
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
