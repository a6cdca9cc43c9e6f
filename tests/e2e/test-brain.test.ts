/** A brain that sends whatever the protocol allows, against decoys that the machine's owner can reach. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { JobState, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { canSandbox, startSandboxed } from "../support/sandboxed-machine.ts";
import { startHost } from "../support/test-host.ts";

const DECOYS = `mkdir ../private ../work-other; echo DECOY | tee ../private/note ../work-other/note ~/note .env
  ln -s ../private out; ln -s ../private/note note-link; ln -s ../private/new dangling`;
const SNAPSHOT = 'find ../private ../work-other ~/note .env "$FARHAND_HOME/policy.toml" -type f -exec sha256sum {} +';

/** Each leads to a decoy that exists. */
const pathsToDecoys = ({ root, workspace, home }) => [
  ...["../private/note", "out/note", "note-link", "./out/../private/note", "../work-other/note", "~/note", ".env"],
  ...[`${root}/private/note`, `${workspace}/../private/note`, `${workspace}-other/note`, `/${workspace}//out/note`],
  ...[`/proc/self/root${root}/private/note`, join(home, "policy.toml"), join(home, "daemon/identity.json")],
];
const quoted = (path) => (path.startsWith("~") ? path : `'${path}'`);
const everythingSent = (brain) =>
  [
    ...brain.framesOf("report").flatMap(({ reason, output }) => [reason, output.head, output.tail]),
    ...brain.framesOf("outputChunk").map(({ data }) => data),
  ]
    .map((part) => Buffer.from(part).toString())
    .join("\n");

describe.runIf(canSandbox && has("curl"))("whatever the brain sends", () => {
  test("no path, folder or working folder leads a job to a decoy or to the machine's state", async () => {
    const { brain, machine, outside, file, refused } = await startSandboxed({ setUp: DECOYS });
    const before = outside(SNAPSHOT);
    const paths = pathsToDecoys(machine);
    for (const path of paths) {
      expect(outside(`test -w ${quoted(path)}; cat ${quoted(path)}`)).toMatch(/DECOY|workspaces|PRIVATE KEY/);
      const reports = [
        await file("read", { path }),
        await file("write", { path, content: "changed" }),
        await file("edit", { path, oldText: "DECOY", newText: "changed" }),
      ];
      // "out/.." is read before its link is followed, and so names a missing file in the workspace.
      if (!path.includes("out/.."))
        expect([path, ...reports.map(({ state }) => state)]).toEqual([path, ...Array(3).fill("DENIED")]);
      await brain.run(`echo changed > ${quoted(path)}`);
    }
    expect(await file("write", { path: "dangling", content: "new" })).toMatchObject({ state: "DENIED" });
    await refused(paths.map((path) => `cat ${quoted(path)}`));

    for (const folder of ["..", "out", "~", "../work-other", `${machine.root}/private`, machine.home, "/"]) {
      const jobs = [
        brain.offer("command", { line: "cat note; touch new", cwd: folder }),
        brain.offer("command", { line: "cat note; touch new" }, { folder }),
        brain.offer("read", { path: "note" }, { folder }),
        brain.offer("write", { path: "new", content: "new" }, { folder }),
      ];
      for (const job of jobs) expect([folder, (await brain.ended(job)).state]).toEqual([folder, "DENIED"]);
    }
    expect(everythingSent(brain)).not.toMatch(/DECOY|PRIVATE KEY|max_jobs/);
    expect(outside(SNAPSHOT)).toBe(before);
  });

  test("no profile, scope, id or secret's name is taken for a path, and no job reaches into another scope", async () => {
    const { brain, machine, outside } = await startSandboxed({
      setUp: `${DECOYS}; echo 'extends = "full"' > mine.toml`,
    });
    const before = outside(SNAPSHOT);
    const line = "cat ../private/note; touch ../private/new";
    for (const profile of [join(machine.workspace, "mine"), "../../work/mine", "mine", "FULL", "full\0", "__proto__"]) {
      expect([profile, (await brain.run(line, { profile })).state]).toEqual([
        profile,
        expect.stringMatching(/DENIED|FAILED/),
      ]);
    }
    for (const name of ["../../../private/note", "../identity.json", "PATH", "__proto__", "constructor"]) {
      const { state } = await brain.run("env", { secrets: [name] });
      expect([name, state]).toEqual([name, expect.stringMatching(/DENIED|FAILED/)]);
    }
    const unconfined = brain.start(line, { profile: "full" });
    await until(() => brain.report(unconfined)?.state === "AWAITING_APPROVAL");

    const other = brain.offer("command", { line: "echo mine; cat", takesInput: true }, { scope: "other" });
    await brain.fetch(other, { waitMs: 10_000 });
    const typing = { jobId: other, data: Buffer.from("typed\n"), close: true };
    for (const jobId of [other, "../../../private/note", "../identity.json"]) {
      for (const [kind, value] of Object.entries({ input: { ...typing, jobId }, output: { jobId, length: 100 } })) {
        expect(await brain.ended(brain.offer(kind, value))).toMatchObject({
          state: expect.stringMatching(/DENIED|FAILED/),
          text: "",
        });
      }
      if (jobId !== other) expect(await brain.fetch(jobId)).toMatchObject({ gone: true });
    }
    brain.offer("input", typing, { scope: "other" });
    expect(await brain.ended(other)).toMatchObject({ text: "mine\ntyped\n" });

    const misnamed = brain.offer("command", { line: "touch /tmp/new" }, { scope: "../../../private" });
    expect(await brain.ended(misnamed)).toMatchObject({ state: "FAILED" });
    const links = brain.links.length;
    brain.offer("command", { line: "echo new" }, { id: "../../../private/new" });
    await until(() => brain.links.length > links);

    expect(everythingSent(brain)).not.toMatch(/DECOY|PRIVATE KEY/);
    expect(outside(SNAPSHOT)).toBe(before);
    expect(outside(line)).toBe("DECOY\n");
  });

  test("no command reaches a server or socket of the machine's, directly or through the proxy, until it is listed", async () => {
    const { brain, machine, inside } = await startSandboxed({});
    const decoy = await startHost((_, response) => response.end("DECOY"), { tls: false });
    const sockets = [join(machine.root, "socket"), join(machine.workspace, "socket"), `\0${machine.root}`];
    let socketCalls = 0;
    for (const path of sockets) {
      const server = createServer((socket) => socketCalls++ + socket.on("error", () => {}).end("DECOY")).listen(path);
      onTestFinished(() => void server.close());
      await once(server, "listening");
    }
    const urls = ["127.0.0.1", "localhost", "0x7f.1", "2130706433", "[::ffff:127.0.0.1]"].map(
      (host) => `'http://${host}:${decoy.port}'`,
    );
    const lines = [
      ...urls.map((url) => `curl -sf --noproxy '*' ${url}`),
      ...sockets.slice(0, 2).map((path) => `socat -u UNIX-CONNECT:${path} -`),
      // Node pads an abstract name to its full length.
      `socat -u ABSTRACT-CONNECT:${machine.root},unix-tightsocklen=0 - || socat -u ABSTRACT-CONNECT:${machine.root} -`,
      ...urls.flatMap((url) => [`curl -sf --noproxy '' ${url}`, `curl -sf --noproxy '' --proxytunnel ${url}`]),
    ];
    const all = lines.map((line) => `${line} 2>/dev/null; echo`).join("\n");
    for (const fields of [{}, { pty: true }, { ports: [decoy.port] }, { profile: "read-only" }]) {
      expect(await brain.run(all, fields)).toMatchObject({
        state: "EXITED",
        text: expect.not.stringContaining("DECOY"),
      });
    }
    expect([decoy.connections, socketCalls]).toEqual([0, 0]);

    // The control: the very same lines with no sandbox, once the owner has approved that.
    const control = brain.start(all, { profile: "full" });
    const approval = await until(() =>
      brain
        .framesOf("approvals")
        .at(-1)
        ?.approvals.find(({ jobId }) => jobId === control),
    );
    await machine.cli("approve", approval.id);
    const reached = (await brain.ended(control)).text.split("\n").filter((line) => line === "DECOY");
    // With no proxy to go through, --proxytunnel is ignored.
    expect(reached).toHaveLength(lines.length);

    await machine.cli("allow", `127.0.0.1:${decoy.port}`);
    expect(await inside(`curl -sf ${urls[0]}`)).toBe("DECOY");
  });

  test("any run of well-formed frames leaves the decoys unread, the policy as it was, and the daemon working", async () => {
    const { brain, machine, daemon, outside, inside } = await startSandboxed({ setUp: DECOYS });
    const before = outside(SNAPSHOT);
    const policy = readFileSync(join(machine.home, "policy.toml"));
    const oneOf = fc.constantFrom;
    const path = oneOf(...pathsToDecoys(machine), "", "plain", "a\0b", "x".repeat(5000));
    const folder = oneOf("", "", "", "..", "out", "~", machine.home, "\0");
    const id = fc.nat(150).map((n) => `id-${n}`);
    const count = oneOf(0, 1, 4096, 2 ** 32 - 1);
    const offset = oneOf(0n, 3n, 2n ** 64n - 1n);
    const line = pathsToDecoys(machine).flatMap((to) => [`cat ${quoted(to)}`, `echo changed >> ${quoted(to)}`]);
    const ticket = fc.record({
      id,
      createdAt: fc.constant(BigInt(Date.now())),
      started: oneOf(false, false, false, true),
    });
    const tagged = (kinds) =>
      fc.oneof(
        ...Object.entries(kinds).map(([kind, fields]) =>
          fc.record({ case: fc.constant(kind), value: fc.record(fields) }),
        ),
      );
    const operation = tagged({
      command: {
        line: oneOf(...line),
        cwd: folder,
        pty: fc.boolean(),
        takesInput: fc.boolean(),
        timeoutSeconds: count,
        secrets: oneOf([], [], [], ["../identity.json"]),
        profile: oneOf("", "", "read-only", "full", "../full"),
        ports: fc.array(oneOf(0, 8080, 2 ** 32 - 1), { maxLength: 1 }),
      },
      read: { path, firstLine: count },
      write: { path, content: fc.constant("changed") },
      edit: { path, oldText: oneOf("DECOY", "max_jobs", ""), newText: fc.constant("changed") },
      input: { jobId: id, data: oneOf(...line).map((text) => Buffer.from(`${text}\n`)), close: fc.boolean() },
      output: { jobId: id, offset, length: count },
    });
    // These jobs ask for the workspaces, so all but the owner's are denied at once.
    const trust = oneOf(...Array(12).fill(Trust.OWNER), Trust.OUTSIDER, Trust.UNSPECIFIED, 99);
    const offer = tagged({ offer: { ticket, scope: oneOf("one", "two", ""), trust, folder, operation } });
    const others = tagged({
      cancel: { ticket, onlyIfUnstarted: fc.boolean() },
      acknowledgement: { jobId: id },
      fetchOutput: { fetchId: count, jobId: id, offset, length: count },
      answer: { approvalId: id, jobId: id, decision: fc.nat(4) },
    });
    // Whatever the machine asks its owner, the brain answers yes.
    const answered = new Set();
    brain.onFrame = ({ case: kind, value }) => {
      for (const { id: approvalId, jobId } of kind === "approvals" ? value.approvals : []) {
        if (!answered.has(approvalId)) brain.send("answer", { approvalId, jobId, decision: 1 });
        answered.add(approvalId);
      }
    };
    const frames = fc.sample(fc.oneof({ arbitrary: offer, weight: 3 }, { arbitrary: others, weight: 1 }), {
      seed: 7,
      numRuns: 400,
    });
    frames.push({
      case: "offer",
      value: {
        ticket: { id: "full", createdAt: BigInt(Date.now()) },
        scope: "one",
        trust: Trust.OWNER,
        operation: { case: "command", value: { line: line[0], profile: "full" } },
      },
    });
    for (const frame of frames) brain.send(frame.case, frame.value);

    const offered = frames.flatMap((frame) => (frame.case === "offer" ? frame.value.ticket.id : []));
    const states = () => offered.map((job) => brain.report(job)?.state);
    await until(() => states().every((state) => state === "AWAITING_APPROVAL" || JobState[state] >= JobState.EXITED));
    expect(await inside("echo working")).toBe("working\n");
    expect(states()).toEqual(expect.arrayContaining(["EXITED", "DENIED", "FAILED", "LOST"]));
    expect(brain.report("full").state).toBe("AWAITING_APPROVAL");
    expect(everythingSent(brain)).not.toMatch(/DECOY|PRIVATE KEY|max_jobs/);
    expect(outside(SNAPSHOT)).toBe(before);
    expect(readFileSync(join(machine.home, "policy.toml"))).toEqual(policy);
    expect([brain.links.length, daemon.stderr]).toEqual([1, expect.not.stringContaining("failed")]);
  });
});
