import { execFileSync } from "node:child_process";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { useBrowser } from "../support/browser.ts";

import { fillRoutersLog } from "../support/chromium.ts";
import { has, sampled } from "../support/real-parts.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { startScriptedModel } from "../support/scripted-model.ts";
import { done, routerDoes, start } from "../support/scripts.ts";
import { calls, startWorld } from "../support/test-world.ts";
import { ON_SQLITE } from "../support/world.ts";

const PRICES = "[scripted]\ninput = 3\ncached = 0.3\noutput = 15\n";
const RESULT = "Fixed: `total()` added the tax **twice**.\n\n- Changed one line of `total.js`\n- All 3 tests pass";
const router = routerDoes(({ kind, text }) => {
  if (kind === "Task") return [["reply", { text: text.split("\n[")[0] }]];
  return [
    ["delegate", { title: "Fix the failing test in shop", brief: text, folder: "shop" }],
    ["reply", { text: "On it. I'll work in a clone on your laptop." }],
  ];
});
const WORKER = [
  start(
    `printf '\\033[32mok\\033[0m adds up\\n10%%\\r\\033[31mnot ok\\033[0m adds tax once\\n'; read word; echo "got $word"`,
    { pty: true, expect: 600 },
  ),
  calls([
    "report",
    { status: "question", text: "Should prices include tax?", plan: "- [x] Run the tests\n- [ ] Fix the total" },
  ]),
  calls(
    ["edit", { path: "total.js", old: "+ tax + tax", new: "+ tax" }],
    ["start", { command: "true", profile: "full" }],
  ),
];
function script(request) {
  if (request.tools.includes("confirm")) return { text: "OK" };
  return request.role === "router" ? router(request) : (WORKER[request.turn] ?? done(RESULT));
}
script.watchdog = ({ news }) =>
  news.includes("Question")
    ? calls(["propose", { name: "worker.prompt", new: "Ask before you touch prices.", why: "You asked for it." }])
    : { text: "I have proposed it. You first asked in [router#1]." };

describe.skipIf(!has("chromium") || !canSandbox)("in Chromium", () => {
  const openPage = useBrowser();

  test.each(sampled(["phone"], ["desktop", "phone"]))(
    "the main job is done by clicking, from the first run on, on a %s",
    { timeout: 300_000 },
    async (screen) => {
      const model = await startScriptedModel(script);
      onTestFinished(model.close);
      const world = await startWorld({
        env: { ...ON_SQLITE, FARHAND_WATCHDOG_INTERVAL: "1", FARHAND_WATCHDOG_LEAST_FREE_MB: "0" },
      });
      world.start(["watchdog"]);
      writeFileSync(join(world.server.home, "prices.toml"), PRICES);
      const { page, signIn, see, press, follow, type, inspect } = await openPage(world, screen);
      const showNeeds = () =>
        screen === "phone" ? page.getByRole("button", { name: "Needs you" }).click() : undefined;
      await page.goto(world.url);
      await see("farhand dashboard");
      await inspect("sign-in");
      await signIn();

      await press("Other");
      await page.getByLabel("Model name").fill("scripted");
      await type("Base URL", `${model.url}/wrong`, "Use this model");
      await see("404");
      await inspect("first-run");
      await type("Base URL", model.url, "Use this model");
      await see("didn't call a tool");
      await press("Make an invite");
      const invite = (await page.getByText("farhand-daemon pair").textContent()).split(" ")[2];
      await inspect("pairing");
      const laptop = await world.addMachine("laptop", { invite });
      expect(statSync(join(world.server.home, "brain", "model.toml")).mode & 0o777).toBe(0o600);
      const shop =
        "git init -q shop; cd shop; echo 'const total = (net, tax) => net + tax + tax;' > total.js; git add .; git -c user.name=O -c user.email=o@example.invalid commit -qm first";
      execFileSync("sh", ["-ec", shop], { cwd: laptop.workspace, env: laptop.env });
      const total = () => readFileSync(join(laptop.workspace, "shop", "total.js"), "utf8");

      await type("Message Farhand", "Run the tests in shop and fix what fails.", "Send");
      await see("On it.");
      await showNeeds();
      await follow("Fix the failing test");
      await see("adds tax once");
      await inspect("task-running");
      await page.getByLabel("Terminal input").pressSequentially("on\n");
      await see("got on");

      await follow("Home");
      await showNeeds();
      await page.getByLabel("Your answer").waitFor();
      await inspect("home-question");
      await type("Your answer", "Yes.", "Answer");
      const command = await page.getByText("farhand-daemon deny").first().textContent();
      await follow("Machines");
      await see("bubblewrap");
      await inspect("machines");
      await laptop.cli("approve", command.split(" ").at(-1));

      await follow("Home");
      await see("twice");
      await showNeeds();
      await see("Result to review");
      expect(await page.locator("main").textContent()).not.toMatch(/task_\w/);
      await inspect("home");
      await follow("Review");
      await see("+const total = (net, tax) => net + tax;");
      await inspect("task-review");
      await press("Accept: change 1 file in shop");
      await expect.poll(total).not.toContain("tax + tax");
      await press("Undo in shop");
      await expect.poll(total).toContain("tax + tax");
      await press("Accept: change 1 file in shop");
      await see("· accepted");

      await page.getByRole("main").getByRole("link", { name: "Trajectory" }).click();
      await page.getByLabel("Source").selectOption("reply");
      await page.getByLabel("Search the events").fill("prices");
      await see("1 event");
      await page.getByRole("listbox").getByRole("option").click();
      await page.getByText("The exact request").click();
      await see("It matches the hash");
      await inspect("trajectory");
      await page.getByText("Fork from here").click();
      await type("Another instruction", "Don't ask.", "Fork");
      await see("A trial of step");
      await inspect("compare");

      await follow("Watchdog");
      await type("Ask why", "Have Workers ask about prices.", "Ask");
      await see("I have proposed it");
      await press("Approve");
      await see("applied, version 1");
      await inspect("watchdog");
      await follow("Memory");
      await type("A new note", "shop uses npm", "Add");
      await press("Edit");
      await type("The note", "shop uses pnpm", "Save");
      await expect.poll(async () => (await world.get("/v1/notes")).items).toMatchObject([{ text: "shop uses pnpm" }]);
      await inspect("memory");
      for (const [view, text] of [
        ["Triggers", "led to a task"],
        ["Tasks", "Fix the failing"],
        ["Usage", "Cache hits"],
      ]) {
        await follow(view);
        await see(text);
        await inspect(view.toLowerCase());
      }
      await press("By task");
      await see("Fix the failing");
      await follow("Machines");
      await press("Revoke");
      await see("No machine is paired");
      if (screen === "phone") await follow("More");
      await press("Sign out");
      await see("Sign in to Farhand");
      expect(model.rejected).toEqual([]);
    },
  );

  test("a model's markup stays text, and the page catches up after a restart with no gap or duplicate", async () => {
    const markup =
      '<img src=x onerror="alert(1)"> <script>alert(2)</script> ![pixel](https://example.invalid/p.png) [run](javascript:alert(3)) **bold** in farhand/task_0a1b2c3d';
    const world = await startWorld({
      script: ({ news }) => ({ text: news.includes("markup") ? markup : `Heard ${news.at(-1)}` }),
    });
    const { page, signIn, see, type, follow, press } = await openPage(world);
    let loaded = 0;
    page.on("response", (response) => {
      if (!response.url().includes("/v1/")) loaded += Number(response.headers()["content-length"]);
    });
    await signIn();
    await type("Message Farhand", "markup", "Send");
    await see("<script>alert(2)</script>");
    expect(await page.locator(".prose *").evaluateAll((all) => all.map(({ tagName }) => tagName))).toEqual([
      "P",
      "A",
      "STRONG",
    ]);
    await see("in farhand/task_0a1b2c3d");
    expect(loaded).toBeLessThan(100_000);

    await world.killBrain();
    await see("connection to the brain is lost");
    await type("Message Farhand", "1", "Send");
    await see("can't be reached");
    await world.startBrain();
    await world.outcome(await world.say("2"));
    await page.getByText("is lost").waitFor({ state: "detached" });
    for (const view of ["Tasks", "Home"]) await follow(view);
    await press("Send");
    await see("Heard 1");
    expect((await page.locator(".bubble, .prose").allTextContents()).slice(2)).toEqual([
      "2",
      "Heard 2",
      "1",
      "Heard 1",
    ]);

    await page.route("**/v1/triggers?*", (route) =>
      route.fulfill({ status: 500, json: { error: { message: "It broke." } } }),
    );
    await follow("Triggers");
    await see("It broke.");
    await page.unrouteAll();
    await follow("Memory");
    await world.farhand("dashboard", "--sign-out");
    await see("sign-in has ended");
  });

  test("a trajectory of 10,000 events draws only the rows in sight, and is read by keyboard", async () => {
    const world = await startWorld({ env: ON_SQLITE });
    fillRoutersLog(world);
    const { page, signIn, see, follow } = await openPage(world);
    await signIn();
    await follow("Trajectory");
    await follow("Router");
    await see("Line 10000.");
    const list = page.getByRole("listbox");
    for (const key of ["Home", "ArrowDown"]) await list.press(key);
    await page.getByRole("heading", { name: "Event 2" }).waitFor();
    await list.evaluate((box) => box.scrollTo(0, box.scrollHeight / 2));
    await see("Line 5003.");
    expect(await list.getByRole("option").count()).toBeLessThan(50);
  });
});
