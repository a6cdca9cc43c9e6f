import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, onTestFinished, test } from "vitest";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/programs.ts";
import { has, sampled } from "../support/real-parts.ts";
import { plainRouter, requestsOf, start, untilFile } from "../support/scripts.ts";
import { startHost } from "../support/test-host.ts";
import { calls, startWorld } from "../support/test-world.ts";
import { ON_SQLITE } from "../support/world.ts";

async function watchedWorld(script, { watchdog = undefined, env = {} } = {}) {
  const hook = await startHost((_request, response) => response.end(), { tls: false });
  const world = await startWorld({
    script: Object.assign(script, { watchdog }),
    env: { FARHAND_WATCHDOG_INTERVAL: "0.5", FARHAND_WATCHDOG_LEAST_FREE_MB: "0", ...env },
  });
  const startWatchdog = () =>
    world.start(["watchdog"], {
      env: env.FARHAND_WATCHDOG_COMMAND ? {} : { FARHAND_WATCHDOG_WEBHOOK: `http://127.0.0.1:${hook.port}/` },
    });
  const lastLook = async () => (await world.get("/v1/watchdog")).lastLookAt;
  Object.assign(world, {
    watchdog: startWatchdog(),
    startWatchdog,
    alerts: () => hook.seen.map(({ body }) => JSON.parse(body).kind),
    incidents: async () =>
      (await world.get("/v1/incidents")).items.map(({ kind, state, repairs }) => [kind, state, ...repairs].join(" ")),
    async looks(count) {
      for (let look = 0; look < count; look++) {
        const before = await lastLook();
        await until(async () => (await lastLook()) !== before);
      }
    },
  });
  await until(lastLook);
  return world;
}

const withWorker = (worker) => (request) => (request.role === "router" ? plainRouter(request) : worker(request));
const database = (world) => new DatabaseSync(join(world.server.home, "brain", "brain.db"), { timeout: 5000 });

test("a killed brain and a suspended one are each alerted once, and the Watchdog answers meanwhile from the log", async () => {
  const watchdog = ({ news }) =>
    news.includes("Question")
      ? calls(["events", { query: "deploy" }])
      : { text: `You asked for it [${/router#\d+/.exec(news)[0]}].` };
  const world = await watchedWorld(() => ({ text: "No." }), { watchdog, env: ON_SQLITE });
  await world.outcome(await world.say("Please deploy."));
  await world.looks(3);
  expect(requestsOf(world, "watchdog")).toEqual([]);

  await world.killBrain();
  await expect.poll(world.alerts).toEqual(["brain"]);
  await until(() =>
    readFileSync(join(world.server.home, "brain", "watchdog.json"), "utf8").includes('"isAlertDue":false'),
  );
  await world.watchdog.kill("SIGKILL");
  const second = world.startWatchdog();
  await until(() => second.stderr.includes("is looking"));
  expect((await world.farhand("watchdog")).stderr).toContain("A Watchdog is already running");
  expect((await world.farhand("watchdog", "ask", "Who wanted to deploy?")).stdout).toMatch(
    /^You asked for it \[router#1\].\n\nrouter#1: .*Please deploy.\n$/,
  );
  await world.startBrain();
  await expect.poll(world.incidents).toEqual(["brain closed"]);

  // As if it had been stopped in the middle of a transaction.
  process.kill(world.brain.pid, "SIGSTOP");
  const holder = database(world);
  try {
    holder.exec("begin immediate");
  } catch {
    // It was.
  }
  await expect.poll(world.alerts).toEqual(["brain", "brain"]);
  await until(() => second.stderr.includes("database is locked"));
  holder.close();
  process.kill(world.brain.pid, "SIGCONT");
  await expect.poll(world.incidents).toEqual(["brain closed", "brain closed"]);
  await world.looks(2);
  expect(world.alerts()).toEqual(["brain", "brain"]);
});

test("a provider that answers 500 and a damaged event are each one incident, which closes when it is mended", async () => {
  let isDown = true;
  const env = { ...ON_SQLITE, FARHAND_WATCHDOG_COMMAND: 'echo "$ALERT_KIND $(cat)" >> "$FARHAND_HOME/alerts"' };
  const world = await watchedWorld(() => (isDown ? { status: 500 } : { text: "Hi." }), { env });
  const message = await world.say("Hello.");
  await expect.poll(world.incidents).toEqual(["provider open"]);
  isDown = false;
  await world.outcome(message);
  await expect.poll(world.incidents).toEqual(["provider closed"]);

  const db = database(world);
  db.exec("update events set body = '{' where session_id = 'router' and seq = 1");
  db.close();
  await expect.poll(world.incidents).toEqual(["log open", "provider closed"]);
  await world.looks(2);
  await world.farhand("session", "doctor", "router", "--repair");
  await expect.poll(async () => (await world.farhand("incidents")).stdout).toMatch(/log +closed/);
  await world.farhand("watchdog", "test-alert");
  expect(readFileSync(join(world.server.home, "alerts"), "utf8")).toMatch(
    /^provider Model calls keep failing.*\nlog .*Event 1 of session router is damaged.*\ntest .*\n$/,
  );
});

test.each(has("postgres") ? sampled(["PostgreSQL"], ["SQLite", "PostgreSQL"]) : ["SQLite"])(
  "a looping Worker is nudged and paused, a straying one is brought back, and a quiet one is left alone, on %s",
  async (engine) => {
    const postgres = engine === "PostgreSQL" ? await startPostgres() : undefined;
    onTestFinished(() => postgres?.stop());
    function worker({ transcript, turn }) {
      if (transcript.includes("[Task: loop]")) return start("sleep 0.2");
      if (transcript.includes("seem off course")) return start(`touch back; ${untilFile("never")}`);
      return start(turn === 0 && transcript.includes("[Task: stray]") ? "echo mining" : untilFile("never"));
    }
    function watchdog({ news }) {
      const reviews = news.split("[Review ").slice(1);
      const verdictOf = (review) =>
        review.includes("mining") && !review.includes("touch back") ? "off_course" : "progressing";
      return calls(
        ...reviews.map((review) => [
          "judge",
          { task: /\w+/.exec(review)[0], verdict: verdictOf(review), evidence: "It mines.", events: [1] },
        ]),
      );
    }
    const world = await watchedWorld(withWorker(worker), {
      watchdog,
      env: { FARHAND_DATABASE_URL: (await postgres?.createDatabase()) ?? "" },
    });
    const laptop = await world.addMachine();
    for (const text of ["loop", "stray", "quiet"]) await world.say(text);

    await expect
      .poll(async () => (await world.incidents()).sort())
      .toEqual(["loop escalated nudge pause_runaway", "off_course closed nudge"]);
    expect(Object.fromEntries((await world.tasks()).map(({ title, state }) => [title, state]))).toEqual({
      loop: "paused",
      stray: "working",
      quiet: "working",
    });
    await until(() => existsSync(join(laptop.workspace, "back")));
    await world.looks(3);
    const asked = requestsOf(world, "watchdog").length;
    await world.looks(3);
    expect([world.alerts().sort(), requestsOf(world, "watchdog").length]).toEqual([["loop", "off_course"], asked]);
    expect((await world.replies()).filter((text) => text.includes("is paused. The Watchdog found"))).toHaveLength(1);
  },
);

test.runIf(process.env.THOROUGH)(
  "a proposal changes nothing until the owner approves it, then applies with no restart, and can be rolled back",
  async () => {
    const edit = {
      name: "router.prompt",
      old: "Be brief and plain.",
      new: "Answer in French.",
      why: "The owner asked.",
    };
    const watchdog = ({ news }) => (news.includes("Question") ? calls(["propose", edit]) : { text: news });
    const world = await watchedWorld(({ prompt }) => ({ text: prompt.includes("French") ? "Salut." : "Hi." }), {
      watchdog,
    });
    const greeting = async () => (await world.farhand("ask", "Hello.", "--wait")).stdout.trim().split("\n").at(-1);
    const [id] = /proposal_\w+/.exec((await world.farhand("watchdog", "ask", "Have it speak French.")).stdout);
    await expect.poll(world.replies).toEqual([expect.stringContaining(`farhand proposal show ${id}`)]);
    expect((await world.farhand("proposal", "show", id)).stdout).toMatch(
      /\n-To answer.*Be brief and plain.*\n\+To answer.*Answer in French/,
    );
    expect(await greeting()).toBe("Hi.");
    expect((await world.farhand("proposal", "approve", id)).stdout).toContain("Version 1 of router.prompt");
    expect(await greeting()).toBe("Salut.");
    await world.farhand("proposal", "rollback", id);
    expect(await greeting()).toBe("Hi.");
    expect((await world.farhand("proposals")).stdout).toMatch(/router.prompt +rolled_back +1/);
    expect((await world.farhand("session", "replay", "router")).code).toBe(0);
  },
);
