import { generateKeyPairSync } from "node:crypto";
import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test } from "vitest";
import { JobSchema, JobState } from "../../../common/gen/farhand/v1/job_pb.ts";
import { Answer_Decision, AnswerSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { passkeyFlaw } from "../../../common/passkey-check.ts";
import { passkeyCode, readPasskeyCode } from "../../../common/passkeys.ts";
import { receiveAnswer } from "../../../daemon/approvals/answers.ts";
import { clearJob } from "../../../daemon/approvals/clearance.ts";
import { askHost } from "../../../daemon/approvals/hosts.ts";
import { distrustPasskey, trustPasskey } from "../../../daemon/approvals/passkeys.ts";
import { findApproval, openApprovals } from "../../../daemon/approvals/records.ts";
import { challengeOf } from "../../../daemon/approvals/signed-answers.ts";
import { Journal } from "../../../daemon/jobs/journal.ts";
import { parsePolicy } from "../../../daemon/policy/policy.ts";
import { makePasskey, ORIGIN } from "../../support/authenticator.ts";
import { scratchFolder } from "./scratch.ts";

const { APPROVE, APPROVE_FOR_TASK, DENY } = Answer_Decision;
const POLICY = parsePolicy({ workspaces: [] }, "policy.toml");
const SECRET = { needs: ["secret:DB"], confined: true };

async function setUp(algorithm = "ES256") {
  const journal = new Journal(`${scratchFolder()}/journal.db`);
  onTestFinished(() => journal.close());
  const phone = await makePasskey(algorithm);
  trustPasskey(journal, { ...phone.passkey, code: phone.code });
  const clear = (id, wanted = SECRET) => clearJob(journal, POLICY, id, journal.offerOf(id), wanted).kind;
  const challenge = ({ id }) => challengeOf(journal, findApproval(journal, id));
  return {
    ...{ journal, phone, clear, challenge },
    ask(id = "job", wanted = SECRET) {
      const job = create(JobSchema, { ticket: { id }, operation: { case: "command", value: { line: "deploy" } } });
      journal.add(job.ticket, { job });
      clear(id, wanted);
      return openApprovals(journal).at(-1);
    },
    dial: (jobId) => askHost(journal, { jobId, scope: "task", host: "a.example", port: 443 }, { holdMs: 0 }),
    send: ({ id, jobId }, signature, decision = APPROVE, policy = POLICY) =>
      receiveAnswer(
        { journal, audit() {} },
        policy,
        create(AnswerSchema, { approvalId: id, jobId, decision, signature }),
      ),
  };
}

test.each(["ES256", "EdDSA", "RS256"])("%s: only the passkey's own signature approves or denies", async (algorithm) => {
  const { journal, phone, ask, send, challenge, clear } = await setUp(algorithm);
  const [wanted, unwanted] = [ask("wanted"), ask("unwanted")];
  const forger = await makePasskey(algorithm, { credentialId: phone.passkey.credentialId });
  expect(send(wanted, forger.sign(challenge(wanted)))).toContain("isn't that passkey's");
  for (const signature of [Buffer.alloc(0), Buffer.alloc(64), Buffer.alloc(5000, 1)]) {
    expect(send(wanted, { ...phone.sign(challenge(wanted)), signature })).toContain("isn't that passkey's");
  }
  expect(openApprovals(journal)).toHaveLength(2);

  send(wanted, phone.sign(challenge(wanted)));
  send(unwanted, phone.sign(challenge(unwanted), "deny"), DENY);
  expect([clear("wanted"), journal.find("unwanted").state]).toEqual(["cleared", JobState.DENIED]);
});

test.each([
  ["without user verification", { flags: 1 }, "didn't verify you"],
  ["without user presence", { flags: 4 }, "didn't verify you"],
  ["on another port, such as a preview's", { origin: `${ORIGIN}:8443` }, "wasn't signed on a page"],
  ["on a subdomain", { origin: "https://task.brain.example.com" }, "wasn't signed on a page"],
  ["in another site's frame", { crossOrigin: true }, "wasn't signed on a page"],
  ["for another relying party", { rpId: "example.com" }, "wasn't signed for"],
  ["as a registration", { type: "webauthn.create" }, "isn't an assertion"],
])("a signature made %s is refused, and uses up the challenge", async (_, fault, refusal) => {
  const { journal, phone, ask, send, challenge } = await setUp();
  const approval = ask();
  const first = challenge(approval);
  send(approval, phone.sign(first, "approve", fault));
  expect(openApprovals(journal)[0].refusal).toContain(refusal);
  expect(send(approval, phone.sign(first))).toContain("out of date");
  expect(journal.find("job").state).toBe(JobState.AWAITING_APPROVAL);
});

test("a counter must rise once a passkey has shown one, and a synced passkey needs none", async () => {
  const { journal, phone, ask, send, challenge } = await setUp();
  const counted = [0, 0, 7, 7, 6, 0, 8].map((counter, index) => {
    const approval = ask(`job-${index}`);
    send(approval, phone.sign(challenge(approval), "approve", { counter }));
    return journal.find(approval.jobId).state === JobState.ACCEPTED;
  });
  expect(counted).toEqual([true, true, true, false, false, false, true]);
});

test("the challenge covers the job's bytes, its needs and path, and the machine's journal", async () => {
  const [{ journal, ask }, other] = [await setUp(), await setUp()];
  const approval = ask();
  other.ask();
  const challenges = [
    ...[{}, { needs: ["secret:OTHER"] }, { path: "/elsewhere" }].map((change) =>
      challengeOf(journal, { ...approval, ...change }),
    ),
    challengeOf(other.journal, approval),
  ];
  journal.sql("update jobs set offer = x'00'").run();
  expect(new Set([...challenges, challengeOf(journal, approval)]).size).toBe(5);
});

test("no signature approves an unconfined job, nor one that has become unconfined since", async () => {
  const { journal, phone, ask, send, challenge, clear } = await setUp();
  const unconfined = ask("full", { needs: ["unconfined"], confined: false });
  expect(send(unconfined, phone.sign(challenge(unconfined)))).toContain("only at this machine");
  expect(journal.find("full").state).toBe(JobState.AWAITING_APPROVAL);
  const approval = ask();
  send(approval, phone.sign(challenge(approval)));
  expect([clear("job"), clear("job", { ...SECRET, confined: false })]).toEqual(["cleared", "held"]);
});

test("a host gets only what was signed, under a sound policy, and removing the passkey takes its answers back", async () => {
  const { journal, phone, ask, send, challenge, clear, dial } = await setUp();
  await dial("one");
  const [host] = openApprovals(journal);
  send(host, phone.sign(challenge(host), "approve"), APPROVE_FOR_TASK);
  send(host, phone.sign(challenge(host), "deny"), APPROVE);
  send(host, phone.sign(challenge(host), "always"), 4);
  send(host, phone.sign(challenge(host)), APPROVE, { ...POLICY, problem: "A comma is missing." });
  expect(await dial("one")).toBe("unanswered");
  send(host, phone.sign(challenge(host), "approve_for_task"), APPROVE_FOR_TASK);
  const approval = ask();
  send(approval, phone.sign(challenge(approval)));
  expect([await dial("two"), clear("job")]).toEqual(["allowed", "cleared"]);

  distrustPasskey(journal, phone.code);
  expect([await dial("two"), clear("job")]).toEqual(["unanswered", "held"]);
});

test("a code changes with the key, its id, its origin and its relying party, and is read however it is typed", async () => {
  const { passkey, code } = await makePasskey();
  const changed = ["publicKey", "credentialId", "origin", "rpId"].map((field) =>
    passkeyCode({ ...passkey, [field]: "x" }),
  );
  expect(new Set([code, ...(await Promise.all(changed))]).size).toBe(5);
  expect(readPasskeyCode("7kq2 m9xd o4tb-hwle")).toBe("7KQ2-M9XD-04TB-HW1E");
  expect([code.slice(0, -1), `${code}0`, ""].map(readPasskeyCode)).toEqual([undefined, undefined, undefined]);
});

test("a weak key, or an origin where no browser makes passkeys, can't be enrolled", async () => {
  const { passkey } = await makePasskey();
  const jwk = (...kind) => JSON.stringify(generateKeyPairSync(...kind).publicKey.export({ format: "jwk" }));
  const at = (origin) => ({ origin, rpId: new URL(origin).hostname });
  const unfit = [
    ...["http://brain.example.com", "https://192.0.2.1", "https://[::1]", `${ORIGIN}/path`].map(at),
    ...["{}", "no", jwk("rsa", { modulusLength: 1024 }), jwk("x25519")].map((publicKey) => ({ publicKey })),
    { rpId: "example.com" },
    { origin: "" },
  ];
  expect(unfit.filter((change) => !passkeyFlaw({ ...passkey, ...change }))).toEqual([]);
  expect(passkeyFlaw({ ...passkey, ...at("http://localhost:7420") })).toBeUndefined();
});
