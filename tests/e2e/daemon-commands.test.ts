import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fillDiskFor } from "../support/full-disk.ts";
import { hostPids, isAlive } from "../support/programs.ts";
import { startLinked } from "../support/test-brain.ts";

const pidsIn = (text) => text.match(/^\d+$/gm)?.map(Number) ?? [];

test("a command's two streams arrive as one, in order and byte for byte, with its exit code", async () => {
  const { brain, machine } = await startLinked();
  expect(await brain.run("pwd; echo b >&2; echo c > /dev/stderr; echo d > /dev/stdout; exit 7")).toMatchObject({
    state: "EXITED",
    exitCode: 7,
    reason: "",
    text: `${machine.workspace}\nb\nc\nd\n`,
  });
  const { bytes } = await brain.run(String.raw`printf 'a\000b\377\303'; sleep 0.1; printf '\251\033[1m\r'`);
  expect(bytes.toString("latin1")).toBe("a\0b\xff\xc3\xa9\x1b[1m\r");
  expect((await brain.run("kill -9 $$")).exitCode).toBe(137);
});

test("what a command leaves running is ended within 2 s, and its reader is told", async () => {
  const { brain, machine } = await startLinked();
  const id = brain.start("sleep 60 & echo $!; (trap '' TERM; setsid sleep 60 & echo $!); read -r", {
    takesInput: true,
  });
  await expect.poll(() => pidsIn(brain.report(id).text)).toHaveLength(2);
  const leftovers = hostPids(pidsIn(brain.report(id).text), machine.workspace);
  const began = performance.now();
  brain.offer("input", { jobId: id, data: Buffer.from("\n") });
  const report = await brain.ended(id);
  expect(performance.now() - began).toBeLessThan(2000);
  expect(report).toMatchObject({ exitCode: 0, reason: expect.stringMatching(/\(sleep\).*background job/) });
  expect(leftovers.map(isAlive)).toEqual([false, false]);
});

test("a stop ends grandchildren that ignore TERM, leave the session or drop their environment", async () => {
  const { brain, machine } = await startLinked();
  const stubborn = `sh -c 'trap "" TERM; echo $$; exec sleep 60'`;
  const id = brain.start(`(${stubborn} &); (setsid ${stubborn} &); setsid env -i ${stubborn} & wait`);
  await expect.poll(() => pidsIn(brain.report(id).text)).toHaveLength(3);
  const grandchildren = hostPids(pidsIn(brain.report(id).text), machine.workspace);
  brain.cancel(id);
  const report = await brain.ended(id);
  expect(report.state).toBe("STOPPED");
  expect(grandchildren.map(isAlive)).toEqual([false, false, false]);
});

test("a command that outlasts its timeout is stopped, and says so", async () => {
  const { brain } = await startLinked();
  expect(await brain.run("echo so far; sleep 60", { timeoutSeconds: 1 })).toMatchObject({
    state: "STOPPED",
    reason: expect.stringMatching(/Timed out after 1 s/),
    text: "so far\n",
  });
});

test("a flood keeps both ends and its size, within the disk cap", async () => {
  const { brain, machine } = await startLinked();
  const { id, text, output } = await brain.run("echo FIRST; yes | head -c 200000000; echo LAST");
  expect([text.slice(0, 6), text.slice(-5), output.size]).toEqual(["FIRST\n", "LAST\n", 200_000_011n]);
  const sizes = readdirSync(machine.home, { recursive: true }).map((name) => statSync(join(machine.home, name)).size);
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(64 * 2 ** 20);
  expect((await brain.fetch(id, { offset: 100_000_000n })).offset).toBeGreaterThan(100_000_000n);
  expect((await brain.ended(brain.offer("output", { jobId: id, length: 5 }))).text).toBe("FIRST");
  expect((await brain.run("head -c 10000000 /dev/zero | tr '\\0' x")).bytes).toHaveLength(64 * 1024);
});

test.each([false, true])("a stop lands during a flood (pty: %s)", async (pty) => {
  const { brain } = await startLinked();
  const id = brain.start("yes", { pty });
  await brain.fetch(id, { offset: 1_000_000n, waitMs: 10_000 });
  brain.cancel(id);
  expect((await brain.ended(id)).state).toBe("STOPPED");
});

test("nothing waits for a person who isn't there", async () => {
  const { brain } = await startLinked();
  await brain.run("git init -q . && git config user.name a && git config user.email a@example.com");
  const commit = await brain.run("git commit --allow-empty", { pty: true });
  expect(commit).toMatchObject({ exitCode: 1, text: expect.stringMatching(/No editor can open.*git commit -m/) });
  expect((await brain.run("git commit --allow-empty -m $(seq -s_ 5000) && git -p log", { pty: true })).exitCode).toBe(
    0,
  );
  expect((await brain.run("cat")).exitCode).toBe(0);
  expect((await brain.run("read password < /dev/tty")).exitCode).toBe(1);
});

test("a terminal never loses the last output", async () => {
  const { brain } = await startLinked();
  const runs = await Promise.all(Array.from({ length: 100 }, () => brain.run("seq 1 5000; exit 3", { pty: true })));
  const endings = runs.map(({ exitCode, text }) => `${exitCode} ${text.length} ${text.slice(-6)}`);
  expect(new Set(endings)).toEqual(new Set(["3 28893 5000\r\n"]));
});

test.each([{ takesInput: true }, { pty: true }])("a command with %j can be typed into", async (fields) => {
  const { brain } = await startLinked();
  const jobId = brain.start("read name; echo hello $name; wc -c", fields);
  const type = (text, close) => brain.ended(brain.offer("input", { jobId, data: Buffer.from(text), close }));
  await type("you\n", false);
  await type("12345", true);
  expect((await brain.ended(jobId)).text).toMatch(/hello you.*5\s+$/s);
  expect(await type("late", false)).toMatchObject({ state: "FAILED", reason: expect.stringMatching(/isn't running/) });
});

test.runIf(process.platform === "linux")("a command inherits no other command's terminal or pipe", async () => {
  const { brain } = await startLinked();
  await brain.fetch(brain.start("echo up; sleep 60", { pty: true }), { waitMs: 10_000 });
  for (const pty of [false, true]) {
    const { text } = await brain.run("ls -l /proc/self/fd/", { pty });
    expect(text).not.toMatch(/ptmx|journal|socket/);
    expect(text.match(/fifo/g) ?? []).toHaveLength(pty ? 0 : 2);
  }
});

test.runIf(process.platform === "linux")("a keeper that can't write carries on, and owns up once it can", async () => {
  const { brain, machine } = await startLinked();
  const id = brain.start("echo up; until test -e go; do sleep 0.02; done; seq 100000; exit 6");
  await brain.fetch(id, { waitMs: 10_000 });
  const limitFiles = (size) => execFileSync("prlimit", [`--pid=${machine.keeperPids()[0]}`, `--fsize=${size}:`]);
  limitFiles(1000);
  writeFileSync(join(machine.workspace, "go"), "");
  await expect.poll(() => readFileSync(join(machine.home, "daemon", "keeper.log"), "utf8")).toMatch(/Retrying/);
  limitFiles("unlimited");
  expect(await brain.ended(id)).toMatchObject({ exitCode: 6, reason: expect.stringMatching(/couldn't be stored/) });
});

test.runIf(process.platform === "linux")("a file that a full disk can't pass on whole is not read at all", async () => {
  const { brain, machine } = await startLinked();
  await brain.run("echo text > file");
  fillDiskFor(machine, "full");
  const report = await brain.ended(brain.offer("read", { path: "file", wholeUpTo: 100 }, { id: "full" }));
  expect(report).toMatchObject({ state: "FAILED", reason: expect.stringContaining("ENOSPC") });

  const file = (kind, fields = {}, job = {}) => brain.ended(brain.offer(kind, { path: "file", ...fields }, job));
  await file("read");
  writeFileSync(join(machine.workspace, "file"), "the owner's change");
  fillDiskFor(machine, "page");
  expect(await file("read", {}, { id: "page" })).toMatchObject({ state: "FAILED" });
  expect((await file("write", { content: "blind" })).reason).toContain("has changed since you last read it");
  expect(readFileSync(join(machine.workspace, "file"), "utf8")).toBe("the owner's change");
});

test("a fetch is held until there is output, and one for an unknown job says that it is gone", async () => {
  const { brain } = await startLinked();
  const id = brain.start("until test -e go; do sleep 0.02; done; echo now; sleep 60");
  const held = brain.fetch(id, { waitMs: 10_000 });
  expect(await brain.fetch("../nobody")).toMatchObject({ gone: true });
  await brain.run("touch go");
  expect(Buffer.from((await held).data).toString()).toBe("now\n");
});

test("jobs get the owner's login PATH without its banner, and none of the daemon's keys", async () => {
  const { brain } = await startLinked({
    environment: { FARHAND_TOKEN: "hush", DEEPSEEK_API_KEY: "hush", GITHUB_TOKEN: "hush" },
    prepare(_brain, { userHome }) {
      mkdirSync(join(userHome, "my tools"));
      writeFileSync(join(userHome, "my tools", "tool"), "#!/bin/sh\necho found\n", { mode: 0o755 });
      writeFileSync(join(userHome, ".bash_profile"), 'printf "Welcome!\n/banner"; PATH="$HOME/my tools:$PATH"\n');
    },
  });
  expect((await brain.run("tool")).text).toBe("found\n");
  expect((await brain.run("env")).text).not.toMatch(/hush|FARHAND_|banner/);
  expect((await brain.run("cat /proc/$PPID/environ")).text).not.toMatch(/hush/);
});

test("commands beyond the limit wait their turn, and file jobs don't", async () => {
  const { brain, machine } = await startLinked();
  const policy = join(machine.home, "policy.toml");
  writeFileSync(policy, readFileSync(policy, "utf8").replace(/max_jobs = \d+/, "max_jobs = 1"));
  const [first, second] = [brain.start("sleep 60"), brain.start("cat a/note")];
  brain.offer("write", { path: "a/note", content: "one\n" });
  brain.offer("edit", { path: "a/note", oldText: "one", newText: "two" });
  expect(await brain.ended(brain.offer("read", { path: "a/note" }))).toMatchObject({ exitCode: 0, text: "two\n" });
  expect(brain.report(second).state).toBe("ACCEPTED");
  brain.cancel(first);
  expect((await brain.ended(second)).text).toBe("two\n");
});
