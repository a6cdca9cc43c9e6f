import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startBus } from "../support/keyring.ts";
import { has } from "../support/real-parts.ts";
import { makeMachine } from "../support/test-brain.ts";
import { setSecret } from "../support/test-secrets.ts";

const IN_FILE = ["--store", "file", "--host", "api.test"];
const listed = async (machine) => JSON.parse((await machine.cli("secret", "list", "--json")).stdout).items;
const fileOf = (machine, name) => join(machine.home, "daemon", "secrets", name);

test("a secret is set, rotated, listed and removed, and only its owner can read its file", async () => {
  const machine = makeMachine();
  const limits = ["--host", "b.test:8443", "--method", "get", "--path", "/a", "--approval", "--no-outsiders"];
  const first = await setSecret(machine, "old-value\n", "TOKEN", ...IN_FILE, ...limits);
  expect(first).toMatchObject({ code: 0, stdout: expect.stringContaining("Stored TOKEN in a file") });
  await setSecret(machine, " new-value\n\r\n", "TOKEN");

  expect(readFileSync(fileOf(machine, "TOKEN"), "utf8")).toBe(" new-value\n");
  expect(statSync(fileOf(machine, "TOKEN")).mode & 0o777).toBe(0o600);
  expect(readFileSync(join(machine.home, "policy.toml"), "utf8")).not.toContain("-value");
  const rule = { methods: ["GET"], paths: ["/a"], approval: true, outsiders: false, exposed: false };
  expect(await listed(machine)).toEqual([
    { name: "TOKEN", store: "file", hosts: ["api.test", "b.test:8443"], ...rule },
  ]);

  const forOutsiders = async () => (await listed(machine))[0].outsiders;
  await machine.cli("secret", "outsiders", "TOKEN", "allow");
  expect(await listed(machine)).toMatchObject([{ ...rule, outsiders: true }]);
  await setSecret(machine, "value", "TOKEN", ...IN_FILE);
  expect(await forOutsiders()).toBe("ask");
  await setSecret(machine, "value", "TOKEN", "--outsiders");
  expect(await forOutsiders()).toBe(true);

  expect((await machine.cli("secret", "remove", "TOKNE")).stderr).toContain("Did you mean TOKEN?");
  await machine.cli("secret", "remove", "TOKEN");
  expect([await listed(machine), existsSync(fileOf(machine, "TOKEN"))]).toEqual([[], false]);
});

test("a mistake is explained and stores nothing", async () => {
  const machine = makeMachine();
  const mistakes = [
    ["value", ["PATH", ...IN_FILE], "can't be named PATH"],
    ["value", ["https_proxy", ...IN_FILE], "can't be named"],
    ["value", ["../A=hunter2", ...IN_FILE], "environment variable"],
    ["value", ["TOKEN", "--store", "file"], "--host"],
    ["value", ["TOKEN", "--store", "file", "--host", "https://api.test/"], "is not a host"],
    ["value", ["TOKEN", ...IN_FILE, "--exposed", "--path", "/a"], "can't limit it"],
    ["\n", ["TOKEN", ...IN_FILE], "is empty"],
    [Buffer.from([0xff, 0xfe, 0x41, 0]), ["TOKEN", ...IN_FILE], "not UTF-8"],
  ];
  for (const [value, args, cause] of mistakes) {
    const { code, stderr } = await setSecret(machine, value, ...args);
    expect([code, stderr]).toEqual([1, expect.stringContaining(cause)]);
    expect(stderr).not.toContain("hunter2");
  }
  expect(existsSync(machine.home)).toBe(false);
});

test.each(["utf8", "utf16le"])(
  "a .env file saved with a byte order mark and CRLF is imported (%s)",
  async (encoding) => {
    const machine = makeMachine();
    writeFileSync(
      join(machine.workspace, ".env"),
      '\ufeffexport KEY="é one\r\ntwo"\r\nPATH=/bin\r\nEMPTY=\r\n',
      encoding,
    );
    const { code, stderr } = await machine.cli("secret", "import", ".env", "--store", "file", "--exposed");
    expect([code, stderr]).toEqual([0, expect.stringMatching(/Skipped PATH.*Skipped EMPTY.*not a hostile command/s)]);
    expect(await listed(machine)).toMatchObject([{ name: "KEY", exposed: true }]);
    expect(readFileSync(fileOf(machine, "KEY"), "utf8")).toBe("é one\ntwo");
  },
);

describe.skipIf(process.platform !== "linux" || !has("gnome-keyring") || !has("dbus"))("the keychain", () => {
  test("that is missing is never replaced by a file unasked", async () => {
    const bus = await startBus();
    const unserved = makeMachine(bus.env);
    const busless = makeMachine({ ...bus.env, DBUS_SESSION_BUS_ADDRESS: `${bus.env.DBUS_SESSION_BUS_ADDRESS}-gone` });
    const set = async (machine) => (await setSecret(machine, "value", "TOKEN", "--host", "api.test")).stderr;
    expect(await set(busless)).toMatch(/no session bus.*--store file/s);
    expect(await set(unserved)).toMatch(/no keychain on this session's bus.*--store file/s);
    expect([await listed(busless), existsSync(fileOf(busless, "TOKEN"))]).toEqual([[], false]);
  });

  test("keeps two homes' secrets apart, and holds nothing of one that is removed or moved", async () => {
    const bus = await startBus();
    await bus.unlock();
    const [one, two] = [makeMachine(bus.env), makeMachine(bus.env)];
    for (const machine of [one, two]) await setSecret(machine, "value", "TOKEN", "--host", "api.test");
    expect(bus.size()).toBe(2);
    await one.cli("secret", "remove", "TOKEN");
    expect(bus.size()).toBe(1);
    await setSecret(two, "value", "TOKEN", "--store", "file");
    expect(bus.size()).toBe(0);
  });
});
