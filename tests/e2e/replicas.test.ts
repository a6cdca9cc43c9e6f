import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { RAN_ONCE, startGatedJob } from "../support/gated-job.ts";
import { startPgBouncer } from "../support/pgbouncer.ts";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/programs.ts";
import { has, sampled } from "../support/real-parts.ts";
import { balance } from "../support/replicas.ts";
import { done, gate, plainRouter, requestsOf, start, workerSays } from "../support/scripts.ts";
import { SLACK_ENV, startSlack } from "../support/services/slack.ts";
import { startWorld } from "../support/test-world.ts";
import { makeWorld, ON_SQLITE } from "../support/world.ts";

async function startReplicas(count, { env = {}, pooled = false, ...options } = {}) {
  const postgres = await startPostgres();
  onTestFinished(postgres.stop);
  const direct = await postgres.createDatabase();
  const url = pooled ? await startPgBouncer(direct, "server_login_retry = 1") : direct;
  const world = await makeWorld({ ...options, env: { ...env, FARHAND_DATABASE_URL: url } });
  onTestFinished(world.close);
  const { all, add } = balance(world);
  await Promise.all(Array.from({ length: count }, () => add({ ownHome: !options.toml }).start()));
  return { world, postgres, replicas: all };
}

describe.skipIf(!has("postgres") || !has("pgbouncer"))("replicas", () => {
  test.each(sampled([false], [false, true]))(
    "that start together share one CA, and any serves a machine that is linked to another, through an outage (PgBouncer: %s)",
    async (pooled) => {
      const { world, postgres, replicas } = await startReplicas(2, { pooled });
      const [linked, other] = replicas;
      const { invite } = await (await other.request("/v1/invites", {})).json();
      const laptop = await world.addMachine("laptop", { invite });
      const { id } = await (
        await other.request("/v1/jobs?wait=30", { machine: "laptop", command: "seq 200000" })
      ).json();
      expect((await (await other.request(`/v1/jobs/${id}/output`)).text()).split("\n")).toHaveLength(200_001);
      expect(await (await other.request("/metrics")).text()).toMatch(
        /farhand_machines_online 1\n[\s\S]*farhand_links 0\n/,
      );
      expect(linked.process.stderr).toMatch(new RegExp(`job="${id}" state="exited"`));

      const job = await startGatedJob(world, laptop);
      const statuses = () =>
        Promise.all(["/v1/tasks", "/healthz", "/livez"].map(async (path) => (await other.request(path)).status));
      await postgres.restart(async () => {
        await expect.poll(statuses).toEqual([503, 503, 200]);
        await job.finish();
      });
      await expect.poll(statuses).toEqual([200, 200, 200]);
      await until(() => world.isOnline("laptop").catch(() => false));
      expect(await job.ended()).toMatchObject(RAN_ONCE);
    },
  );

  test.each(sampled([true], [false, true]))(
    "take over the step and the source of one that is suspended, which commits nothing when it wakes (PgBouncer: %s)",
    async (pooled) => {
      const [slack, held] = [await startSlack(), gate()];
      let calls = 0;
      const script = () => (++calls === 1 ? held.opened.then(() => ({ text: "Stale." })) : { text: "Fresh." });
      const { world, replicas } = await startReplicas(1, { pooled, script, toml: slack.toml, env: SLACK_ENV });
      await world.say("Hello.");
      await until(() => calls === 1 && slack.sockets.clients.size === 1);
      const [first] = replicas;
      const [socket] = slack.sockets.clients;
      const second = world.start(["brain"]);
      await until(() => second.stderr.includes("is ready"));
      expect([slack.sockets.clients.size, calls]).toEqual([1, 1]);

      first.process.signal("SIGSTOP");
      held.open();
      await until(() => calls === 2 && slack.sockets.clients.size === 2);
      await until(async () =>
        (await world.start(["session", "show", "router"], { env: { FARHAND_URL: "" } }).finished).stdout.includes(
          "Fresh.",
        ),
      );
      first.process.signal("SIGCONT");
      await until(() => first.process.stderr.includes("joined the others again") && !slack.sockets.clients.has(socket));
      await expect.poll(world.replies).toEqual(["Fresh."]);
      expect(slack.sockets.clients.size).toBe(1);
    },
  );

  test.runIf(process.env.THOROUGH)("share one limit on model calls, and one day's cap", async () => {
    const held = gate();
    let [atOnce, most] = [0, 0];
    async function script(request) {
      if (request.role === "router") return plainRouter(request);
      most = Math.max(most, ++atOnce);
      await held.opened;
      atOnce--;
      return start("true");
    }
    const env = { FARHAND_MODEL_CALLS_AT_ONCE: "3", FARHAND_BUDGET_DAY_TOKENS: "40000" };
    const { world } = await startReplicas(2, { script, env });
    await world.addMachine();
    for (const text of ["a", "b", "c", "d", "e"]) await world.say(text);
    const prepared = async () => (await world.get("/v1/jobs")).items.filter(({ endedAt }) => endedAt).length;
    await until(async () => atOnce >= 2 && (await prepared()) === 5);
    held.open();

    await expect.poll(async () => (await world.tasks()).map(({ state }) => state)).toEqual(Array(5).fill("paused"));
    // Workers never take the last slot, and only the calls in progress can overshoot a cap.
    expect(most).toBe(2);
    const used = /([\d,]+) of 40,000 tokens/.exec((await world.farhand("usage")).stdout)[1].replace(",", "");
    expect(Number(used)).toBeGreaterThanOrEqual(40_000);
    expect(Number(used)).toBeLessThan(50_000);
    await expect.poll(async () => (await world.replies()).filter((text) => text.includes("cap"))).toHaveLength(1);
  });

  test("a SQLite brain moves over whole, in the middle of a task, and its machine needs no new invite", async () => {
    const postgres = await startPostgres();
    onTestFinished(postgres.stop);
    const url = await postgres.createDatabase();
    const world = await startWorld({
      script: workerSays(start("until [ -e go ]; do sleep 0.05; done; echo ran"), done()),
      env: ON_SQLITE,
    });
    const laptop = await world.addMachine();
    const message = await world.say("Wait.");
    await until(async () => (await world.jobs())[0]?.state === "running");
    expect((await world.farhand("migrate", "--to", url)).stderr).toContain("already running");
    await world.killBrain("SIGTERM");
    expect(await world.farhand("migrate", "--to", url)).toMatchObject({
      stderr: "",
      stdout: expect.stringMatching(/^Moved/),
    });
    await expect(world.startBrain()).rejects.toThrow("was moved to PostgreSQL");

    await world.startBrain({ FARHAND_DATABASE_URL: url });
    await laptop.run("touch go");
    expect(await world.outcome(message)).toBe("settled");
    expect(await world.replies()).toEqual(expect.arrayContaining(["On it.", "It is done: Finished."]));
    expect(requestsOf(world, "worker")).toHaveLength(2);
    expect((await world.farhand("session", "replay", "router")).code).toBe(0);

    await world.killBrain();
    const client = new pg.Client(url);
    await client.connect();
    await client.query("insert into migrations values (99)").finally(() => client.end());
    await expect(world.startBrain({ FARHAND_DATABASE_URL: url })).rejects.toThrow("Upgrade Farhand");
  });
});
