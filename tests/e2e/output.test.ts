import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { RAN_ONCE, startGatedJob } from "../support/gated-job.ts";
import { startPostgres } from "../support/postgres.ts";
import { has } from "../support/real-parts.ts";
import { calls, startWorld } from "../support/test-world.ts";
import { TOKEN } from "../support/world.ts";

const MIB = 1024 * 1024;

async function bytesOf(world, id) {
  const response = await fetch(`${world.url}/v1/jobs/${id}/output`, { headers: { authorization: `Bearer ${TOKEN}` } });
  return Buffer.from(await response.arrayBuffer());
}

/** How much output the text accounts for: what it shows, and what it says was dropped. */
function accountedFor(text) {
  const [mark = "", dropped = 0] = /\n\[(\d+) bytes dropped\]\n/.exec(text) ?? [];
  return text.length - mark.length + Number(dropped);
}

async function expectOddBytesKept(world, laptop) {
  const { id } = await laptop.run(String.raw`printf 'a\000b\377\303'; sleep 1.2; printf '\251'`);
  await laptop.killDaemon();
  expect(await bytesOf(world, id)).toEqual(Buffer.from([0x61, 0, 0x62, 0xff, ...Buffer.from("é")]));
}

test("a flood and a huge line show both ends and the size dropped, online or not, and the database stays small", async () => {
  const world = await startWorld();
  const laptop = await world.addMachine();
  const flood = await laptop.run("echo FIRST; yes | head -c 200000000; echo LAST");
  const line = await laptop.run("printf FIRST; head -c 10000000 /dev/zero | tr '\\0' x; echo LAST");
  expect([flood.outputBytes, line.outputBytes]).toEqual([200_000_011, 10_000_010]);
  expect(flood.output.length).toBeLessThan(65 * MIB);
  expect(line.output.length).toBe(line.outputBytes);
  await laptop.killDaemon();

  for (const { id, output, outputBytes } of [flood, line]) {
    const stored = await world.get(`/v1/jobs/${id}/output`);
    expect(stored.length).toBeLessThan(MIB / 8);
    for (const text of [output, stored])
      expect([text.slice(0, 5), text.slice(-5), accountedFor(text)]).toEqual(["FIRST", "LAST\n", outputBytes]);
  }
  const folder = join(world.server.home, "brain");
  expect(readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0)).toBeLessThan(8 * MIB);
});

test("SQLite keeps a NUL, an invalid byte and a letter that came in two halves", async () => {
  const world = await startWorld();
  await expectOddBytesKept(world, await world.addMachine());
});

test.skipIf(!has("postgres"))(
  "on PostgreSQL a task is done, a job outlives the brain, and odd bytes are kept",
  async () => {
    const postgres = await startPostgres();
    onTestFinished(postgres.stop);
    function script({ role, news }) {
      if (role === "worker")
        return calls(
          news.includes("exited")
            ? ["report", { status: "done", text: "Printed." }]
            : ["start", { command: "printf 'a\\000b'" }],
        );
      if (news.includes("is done]")) return { text: "Done." };
      return news.includes("Created task_")
        ? { text: "On it." }
        : calls(["delegate", { title: "Print", brief: "Print." }]);
    }
    const world = await startWorld({ script, env: { FARHAND_DATABASE_URL: await postgres.createDatabase() } });
    const laptop = await world.addMachine();

    expect(await world.outcome(await world.say("print\0it"))).toBe("settled");
    expect(await world.tasks()).toMatchObject([{ state: "done" }]);
    const job = await startGatedJob(world, laptop);
    await world.killBrain();
    await job.finish();
    await world.startBrain();

    expect(await job.ended()).toMatchObject(RAN_ONCE);
    await expectOddBytesKept(world, laptop);
    expect(readdirSync(join(world.server.home, "brain"))).not.toContain("brain.db");
  },
);
