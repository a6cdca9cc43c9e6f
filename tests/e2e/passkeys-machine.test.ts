import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { Answer_Decision } from "../../common/gen/farhand/v1/link_pb.ts";
import { itemsOf } from "../support/approvals.ts";
import { makePasskey } from "../support/authenticator.ts";
import { PROGRAMS, until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { startDaemon, startLinked } from "../support/test-brain.ts";

const { APPROVE } = Answer_Decision;
const DAEMON = PROGRAMS["farhand-daemon"];
/** Confined, but laxer than the policy's profile, so that it asks. */
const WIDE = { profile: "wide" };

const open = (brain) => brain.framesOf("approvals").at(-1)?.approvals ?? [];
const signable = (brain, job) => until(() => open(brain).find(({ jobId, challenge }) => jobId === job && challenge));

/** The daemon replies to every answer with its list. */
async function answer(brain, { id, jobId }, signature) {
  const lists = brain.framesOf("approvals").length;
  brain.send("answer", { approvalId: id, jobId, decision: APPROVE, signature });
  await until(() => brain.framesOf("approvals").length > lists);
}

function prepare(_brain, { home }) {
  mkdirSync(join(home, "profiles"));
  writeFileSync(
    join(home, "profiles/wide.toml"),
    `extends = "workspace"\nwrite = ["${dirname(home)}"]\nread = ["${dirname(dirname(DAEMON))}", "${process.execPath}"]\n`,
  );
}

test.skipIf(!has("bubblewrap"))(
  "a brain that swaps keys, jobs and machines, forges and replays approves nothing",
  async () => {
    const [{ brain, machine, daemon }, desk] = await Promise.all([startLinked({ prepare }), startLinked({ prepare })]);
    const [phone, thief] = [await makePasskey(), await makePasskey()];
    const stolenId = await makePasskey("ES256", { credentialId: phone.passkey.credentialId });
    const moved = { ...phone.passkey, origin: "https://other.example", rpId: "other.example" };
    brain.passkeys = [thief.passkey, stolenId.passkey, moved];
    expect((await machine.cli("passkey", "add", phone.code)).stderr).toContain("nothing was added");
    brain.passkeys.push(phone.passkey);
    desk.brain.passkeys = brain.passkeys;
    const [added] = await Promise.all([machine, desk.machine].map(({ cli }) => cli("passkey", "add", phone.code)));
    expect(added.stdout).toContain("show you one job while asking you to sign another");

    const line = "echo x >> ran";
    const [job, twin, full] = [
      brain.start(line, WIDE),
      brain.start(line, WIDE),
      brain.start(line, { profile: "full" }),
    ];
    const atDesk = await signable(desk.brain, desk.brain.start(line, WIDE));
    expect(atDesk.jobId).toBe(job);
    const forgeries = [
      () => undefined,
      ({ challenge }) => thief.sign(challenge),
      ({ challenge }) => stolenId.sign(challenge),
      ({ challenge }) => phone.sign(challenge, "deny"),
      ({ challenge }) => phone.sign(challenge, "approve", { origin: moved.origin }),
      () => phone.sign(atDesk.challenge),
      async () => phone.sign((await signable(brain, twin)).challenge),
    ];
    for (const forge of forgeries) {
      const approval = await signable(brain, job);
      await answer(brain, approval, await forge(approval));
    }
    const waiting = await until(() => open(brain).length === 3 && open(brain));
    expect(waiting[0].refusal).toContain("another job, machine or decision");
    expect(waiting[2]).toMatchObject({ jobId: full, challenge: "", relayable: false });

    const signature = phone.sign(waiting[0].challenge);
    await daemon.kill("SIGKILL");
    const lists = brain.framesOf("approvals").length;
    await startDaemon(brain, machine);
    await until(() => brain.framesOf("approvals").length > lists);
    brain.offer("command", { line: "echo swapped >> ran", ...WIDE }, { id: job });
    await answer(brain, waiting[0], signature);
    expect(await brain.ended(job)).toMatchObject({ state: "EXITED" });
    for (const approval of waiting) await answer(brain, approval, signature);
    expect(open(brain).map(({ jobId }) => jobId)).toEqual([twin, full]);
    expect(readFileSync(join(machine.workspace, "ran"), "utf8")).toBe("x\n");

    // Even a job that may write to the folder above FARHAND_HOME finds no journal, and can't enrol or remove a key.
    const command = `FARHAND_HOME="${machine.home}" ${process.execPath} ${DAEMON} passkey`;
    const prying = brain.start(
      `cat "${machine.home}"/daemon/journal.db*; ${command} add ${thief.code}; ${command} remove ${phone.code}`,
      WIDE,
    );
    const approval = await signable(brain, prying);
    await answer(brain, approval, phone.sign(approval.challenge));
    const { text } = await brain.ended(prying);
    expect(text).toContain("isn't paired");
    expect(text).not.toContain("SQLite");
    expect(await itemsOf(machine, "passkey", "list")).toMatchObject([{ code: phone.code, usedAt: expect.any(String) }]);

    await machine.cli("passkey", "remove", "Phone");
    await until(() => open(brain).every(({ challenge }) => !challenge));
    const entries = (await itemsOf(machine, "audit")).flatMap(
      ({ kind, by, event }) => by ?? (kind === "passkey" ? event : []),
    );
    expect(entries).toEqual(["added", `passkey ${phone.code}`, `passkey ${phone.code}`, "removed"]);

    await desk.daemon.kill();
    await desk.machine.cli("pair", brain.invite(), "--name", "desk", "--replace");
    expect(await itemsOf(desk.machine, "passkey", "list")).toEqual([]);
  },
);
