import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { useBrowser } from "../support/browser.ts";
import { has, sampled } from "../support/real-parts.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, requestsOf, start, untilFile, workerSays } from "../support/scripts.ts";
import { makeWorld } from "../support/world.ts";

/** Prints a query for the cursor's position, and then records every byte that it is sent. */
const RECORDER = `stty raw -echo; printf 'ask\\033[6n\\033[c\\033[38;2;255;128;0morange\\033[0m'
  (${untilFile("again")}; printf '\\033[c') & head -c 13 > keys; stty size > size; ${untilFile("finish")}`;

describe.skipIf(!has("chromium") || !canSandbox)("a job's terminal in Chromium", () => {
  const openPage = useBrowser();
  let world;
  let laptop;
  beforeAll(async () => {
    world = await makeWorld({
      script: workerSays(start("stty -echo; echo ready; wc -l", { pty: true, expect: 600 }), done()),
    });
    await world.startBrain();
    laptop = await world.addMachine();
  });
  afterAll(() => world?.close());

  const inWorkspace = (name) => join(laptop.workspace, name);
  const contentOf = (name) =>
    expect.poll(() => existsSync(inWorkspace(name)) && readFileSync(inWorkspace(name), "utf8"));
  const run = (command, fields = {}) => world.post("/v1/jobs", { machine: "laptop", command, ...fields });
  async function openJobs(screen = "desktop") {
    const ui = await openPage(world, screen);
    await ui.signIn();
    await ui.follow("Machines");
    await ui.page.locator("summary", { hasText: /^Jobs/ }).click();
    const shows = (text) => expect.poll(() => ui.page.locator(".xterm-rows").innerText()).toMatch(text);
    return { ...ui, shows, open: (text) => ui.page.locator("summary", { hasText: text }).click() };
  }

  test("a phone's keys arrive once and in order, old queries go unanswered, and a pipe takes lines", async () => {
    const job = await run(RECORDER, { pty: true });
    await expect.poll(() => world.get(`/v1/jobs/${job.id}/output`)).toContain("orange");
    const { page, press, open, shows, inspect, see } = await openJobs("phone");
    // The replay is held back until the terminal has the focus, with which it answers live queries.
    await page.route(
      "**/output?follow=false*",
      async (route) => {
        await page.getByLabel("Terminal input").focus();
        await route.continue();
      },
      { times: 1 },
    );
    const following = page.waitForRequest("**/output?follow=true*");
    await open("stty raw");
    await shows("askorange");
    await following;
    expect(
      await page
        .locator(".xterm-rows")
        .getByText("orange")
        .evaluate((span) => getComputedStyle(span).color),
    ).toBe("rgb(255, 128, 0)");
    // The first answer is lost, so the page asks again.
    await page.route("**/input?*", (route) => route.fetch().then(() => route.abort()), { times: 1 });
    for (const key of ["Esc", "Tab", "Up", "Ctrl"]) await press(key);
    await page.keyboard.type("c");
    writeFileSync(inWorkspace("again"), "");
    await expect.poll(() => existsSync(inWorkspace("size"))).toBe(true);
    const answer = "\x1b[?1;2c";
    const keys = readFileSync(inWorkspace("keys"), "utf8");
    expect([keys.includes(answer), keys.replace(answer, "")]).toEqual([true, "\x1b\t\x1b[A\x03"]);
    await contentOf("size").toMatch(/^\d\d [345]\d\n/);
    await inspect("terminal");
    writeFileSync(inWorkspace("finish"), "");
    await page.getByRole("button", { name: "Esc" }).waitFor({ state: "detached" });

    await run("cat > lines", { input: true });
    await open("cat > lines");
    await page.getByLabel("Type a line").pressSequentially("\nyes\n");
    await press("End input");
    await contentOf("lines").toBe("\nyes\n");
    await page.getByLabel("Type a line").waitFor({ state: "detached" });

    await run(`seq 3000; ${untilFile("more")}; seq 3001 3500; sleep 600`);
    await open("seq 3000");
    const text = page.locator("pre.terminal").first();
    await expect.poll(() => text.textContent()).toMatch(/3000$/);
    expect(await page.getByLabel("Type a line").count()).toBe(0);
    const view = () => text.evaluate((box) => [box.scrollTop, box.textContent.length, box.textContent.slice(0, 20)]);
    await text.evaluate((box) => new Promise((scrolled) => Object.assign(box, { onscroll: scrolled, scrollTop: 500 })));
    const before = await view();
    writeFileSync(inWorkspace("more"), "");
    await see("Show new output");
    expect(await view()).toEqual(before);
    await inspect("output");
    await press("Show new output");
    await expect.poll(() => text.textContent()).toMatch(/3500$/);
    await press("Stop job");
  });

  test("a task's terminal stays while lines are typed and another job starts, and the Worker hears only of its end", async () => {
    await world.say("Count lines.");
    await expect.poll(async () => (await world.jobs())[0]).toMatchObject({ state: "running", scope: /^task/ });
    const [{ id, scope }] = await world.jobs();
    const { page, signIn } = await openPage(world);
    await signIn();
    await page.goto(`${world.url}/#/tasks/${scope}`);
    await page.locator(".xterm-rows").getByText("ready").waitFor();
    await page.getByLabel("Terminal input").focus();
    const { cursor } = await world.get("/v1/threads/main/messages");
    await page.keyboard.press("Enter");
    const lines = sampled(3, 120);
    for (let line = 0; line < lines; line++) await world.post(`/v1/jobs/${id}/input?wait=30`, { text: "x\n" });
    expect((await world.get("/v1/threads/main/messages")).cursor).toBe(cursor);
    expect((await world.get(`/v1/jobs?task=${scope}`)).items.filter(({ kind }) => /input|resize/.test(kind))).toEqual(
      [],
    );

    // The list is given 100 newer jobs, the first of them running, in place of a Worker that starts them.
    const newer = Array.from({ length: 100 }, (_, index) => ({
      ...{
        id: `job_new${index}`,
        machine: "laptop",
        kind: "command",
        summary: `newer ${index}`,
        scope,
        outputBytes: 0,
      },
      ...{ createdAt: "2999-01-01T00:00:00.000Z", state: "running" },
      ...(index > 0 && { state: "exited", endedAt: "2999-01-01T00:00:00.000Z" }),
    }));
    await page.route("**/v1/jobs?limit=100&task=*", (route) => route.fulfill({ json: { items: newer, next: "more" } }));
    await run("true");
    await page.getByText("newer 99").waitFor();
    await page.keyboard.type("last\n");
    await page.keyboard.press("Control+d");
    await page
      .locator(".xterm-rows")
      .getByText(String(lines + 2))
      .waitFor();
    await expect.poll(async () => (await world.tasks())[0].state).toBe("done");
    expect(requestsOf(world, "worker")).toHaveLength(2);
    expect(await page.locator(".xterm-rows").count()).toBe(1);
  });

  test.runIf(process.env.THOROUGH)("keys wait for a brain or a machine that is away, and for approval", async () => {
    const { page, press, open, shows, see } = await openJobs();
    await press("Open a shell");
    await shows(/[$#]/);
    await world.killBrain();
    await page.keyboard.type("echo brain >> away\n");
    await see("Waiting for the brain");
    await world.startBrain();
    await contentOf("away").toBe("brain\n");
    await laptop.killDaemon();
    await page.keyboard.type("echo daemon >> away; exit\n");
    await see("Waiting for laptop");
    await laptop.startDaemon();
    await contentOf("away").toBe("brain\ndaemon\n");
    await page.getByRole("button", { name: "Esc" }).waitFor({ state: "detached" });
    await open("bash");

    async function approve() {
      const waiting = async () => JSON.parse((await laptop.cli("approvals", "--json")).stdout).items;
      await expect.poll(waiting).toHaveLength(1);
      await laptop.cli("approve", (await waiting())[0].id);
    }
    await run("head -n 1 > approved", { pty: true, profile: "full" });
    await approve();
    await open("> approved");
    await page.getByLabel("Terminal input").press("y");
    await see("needs approval");
    await page.getByLabel("Type a line").pressSequentially("es\n");
    await approve();
    await approve();
    await contentOf("approved").toBe("yes\n");
  });

  test.runIf(process.env.THOROUGH)(
    "keys that wait for a machine are given up when their terminal is closed",
    async () => {
      const job = await run("echo listening; head -n 1 > heard", { pty: true });
      const { page, open, shows, see, follow } = await openJobs();
      await open("> heard");
      await shows("listening");
      await laptop.killDaemon();
      await page.getByLabel("Terminal input").press("x");
      await see("Waiting for laptop");
      const withdrawn = page.waitForResponse("**/stop");
      await follow("Settings");
      await withdrawn;
      await laptop.startDaemon();
      await world.post(`/v1/jobs/${job.id}/input`, { text: "later\n" });
      await contentOf("heard").toBe("later\n");
    },
  );

  test.runIf(process.env.THOROUGH).for(["desktop", "phone"])(
    "vim, less and top work on a %s",
    async (screen, { skip }) => {
      skip((await laptop.run("type vim less top")).exitCode !== 0, "vim, less or top is not installed");
      const { page, press, shows, inspect } = await openJobs(screen);
      await press("Open a shell");
      await shows(/[$#]/);
      await page.keyboard.type(`vim -u NONE -N -c 'syntax on' ${screen}.c\n`);
      await shows(/~\s+~/);
      await page.keyboard.type("iint café = 1;\nreturn 0;");
      await shows(/return 0/);
      await press("Esc");
      await press("Up");
      await page.keyboard.type("A // 好");
      await press("Esc");
      await shows(/\/\/ 好/);
      await inspect("vim");
      // A reload replays vim's queries, whose answers would be taken for commands.
      await page.reload();
      await page.locator("summary", { hasText: /^Jobs/ }).click();
      await page.locator("summary", { hasText: /^bash/ }).first().click();
      await page.getByLabel("Terminal input").focus();
      await shows(/return 0/);
      await page.keyboard.type(":wq\n");
      await contentOf(`${screen}.c`).toBe("int café = 1; // 好\nreturn 0;\n");

      await shows(/NONE/);
      await page.keyboard.type("seq 500 | less\n");
      await shows(/^1\s+2\s/);
      await press("Down");
      await shows(/^2\s+3\s/);
      await page.keyboard.type("q");
      await shows(/\| less/);
      await press("Full screen");
      await page.keyboard.type("top\n");
      await shows(/PID\s+USER/);
      await inspect("top");
      await page.keyboard.press("Control+c");
      await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
      await page.evaluate(() => navigator.clipboard.writeText("seq 300; echo pasted-$((1 + 1))"));
      await shows(/[$#]\s*$/);
      await press("Paste");
      await shows(/seq 300/);
      await page.keyboard.press("Enter");
      await shows(/pasted-2/);
      if (screen === "phone") {
        const session = await page.context().newCDPSession(page);
        const touch = (type, ...touchPoints) => session.send("Input.dispatchTouchEvent", { type, touchPoints });
        await touch("touchStart", { x: 20, y: 100 });
        for (const y of [140, 200, 300, 400]) await touch("touchMove", { x: 20, y });
        await touch("touchEnd");
        await expect.poll(() => page.locator(".xterm-rows").innerText()).not.toMatch(/290/);
      }
      await page.keyboard.press("Control+d");
      await page.getByRole("button", { name: "Esc" }).waitFor({ state: "detached" });
    },
  );
});
