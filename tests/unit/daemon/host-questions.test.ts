import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test } from "vitest";
import { Answer_Decision, AnswerSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { receiveAnswer, settle, settleByPolicy } from "../../../daemon/approvals/answers.ts";
import { askHost, MAX_OPEN_HOSTS_OF_A_JOB } from "../../../daemon/approvals/hosts.ts";
import { openApprovals } from "../../../daemon/approvals/records.ts";
import { Journal } from "../../../daemon/jobs/journal.ts";
import { prune } from "../../../daemon/jobs/retention.ts";
import { parsePolicy } from "../../../daemon/policy/policy.ts";
import { scratchFolder } from "./scratch.ts";

const DAY_MS = 24 * 60 * 60 * 1000;
const policyWith = (settings = {}) => parsePolicy({ workspaces: [], ...settings }, "policy.toml");

function setUp() {
  const journal = new Journal(`${scratchFolder()}/journal.db`);
  onTestFinished(() => journal.close());
  const books = { journal, audit() {} };
  const ask = (jobId, fields = {}, holdMs = 0) =>
    askHost(journal, { jobId, scope: "task", host: "a.example", port: 443, ...fields }, { holdMs });
  const answer = (how) => settle(books, openApprovals(journal)[0], how, "machine");
  return { journal, books, ask, answer };
}

test("a job's equal questions are one, and an answer for once covers that job, host and port alone", async () => {
  const { journal, ask, answer } = setUp();
  const held = [ask("one", {}, 10_000), ask("one", { host: "A.example." }, 10_000)];
  expect(openApprovals(journal)).toMatchObject([{ needs: ["host:a.example:443"] }]);
  answer("once");
  expect(await Promise.all(held)).toEqual(["allowed", "allowed"]);
  expect([await ask("one", { port: 22 }), await ask("two")]).toEqual(["unanswered", "unanswered"]);
});

test("a late answer for the task lets its next job through, and no other task's", async () => {
  const { journal, ask, answer } = setUp();
  expect([await ask("one"), await ask("two")]).toEqual(["unanswered", "unanswered"]);
  prune(journal);
  answer("task");
  expect(openApprovals(journal)).toEqual([]);
  prune(journal);
  expect([await ask("three"), await ask("four", { scope: "other" })]).toEqual(["allowed", "unanswered"]);
});

test("a denied or expired host is not asked about again for that job, and a newly listed one is let through", async () => {
  const { journal, books, ask, answer } = setUp();
  await ask("one");
  answer("denied");
  await Promise.all([ask("two"), ask("two", { host: "b.example" })]);
  settleByPolicy(books, policyWith({ hosts: ["b.example"] }), Date.now() + DAY_MS);
  expect([await ask("one"), await ask("two"), await ask("two", { host: "b.example" })]).toEqual([
    "denied",
    "denied",
    "allowed",
  ]);
  expect(openApprovals(journal)).toEqual([]);
});

test("a job can raise only a few questions, and none about a wildcard or a name that hides something", async () => {
  const { journal, ask } = setUp();
  for (const host of ["*.a.example", "a.example\u001b[2K", "a.example/x", ""])
    expect(await ask("one", { host })).toBe("denied");
  for (let port = 1; port <= MAX_OPEN_HOSTS_OF_A_JOB; port++) await ask("one", { port });
  expect(await ask("one")).toBe("denied");
  expect(openApprovals(journal)).toHaveLength(MAX_OPEN_HOSTS_OF_A_JOB);
});

test("the brain's answer about a host counts only where the policy says so", async () => {
  const { journal, books, ask } = setUp();
  await ask("one");
  const [{ id }] = openApprovals(journal);
  const relayed = create(AnswerSchema, { approvalId: id, jobId: "one", decision: Answer_Decision.APPROVE });
  expect(receiveAnswer(books, policyWith(), relayed)).toContain("only at this machine");
  expect(await ask("one")).toBe("unanswered");
  receiveAnswer(books, policyWith({ approvals: "brain" }), relayed);
  expect(await ask("one")).toBe("allowed");
});
