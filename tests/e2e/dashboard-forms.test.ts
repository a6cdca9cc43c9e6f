import { createHmac } from "node:crypto";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { addDays } from "../../common/zoned-time.ts";
import { useBrowser } from "../support/browser.ts";
import { addUsage } from "../support/past-usage.ts";
import { until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { startScriptedModel } from "../support/scripted-model.ts";
import { makeWorld, ON_SQLITE } from "../support/world.ts";

const goodKeys = new Set(["first-key", "second-key"]);
function script({ model, headers, tools, signal }) {
  if (!goodKeys.has(headers.authorization.slice("Bearer ".length))) return { status: 401, text: "Incorrect API key." };
  if (model === "silent") return new Promise((resolve) => signal.addEventListener("abort", resolve));
  return { text: tools.includes("confirm") ? "OK" : "Hello there." };
}
script.watchdog = () => ({ text: "It was **asked** in [router#1].\n\n- Nothing else happened." });

describe.skipIf(!has("chromium"))("in Chromium", () => {
  const openPage = useBrowser();
  let world;
  let model;
  beforeAll(async () => {
    model = await startScriptedModel(script);
    world = await makeWorld({
      env: {
        ...ON_SQLITE,
        ALERTS_SECRET: "secret",
        FARHAND_WATCHDOG_INTERVAL: "1",
        FARHAND_WATCHDOG_LEAST_FREE_MB: "0",
      },
      toml: '[sources.webhooks.alerts]\nsecret_env = "ALERTS_SECRET"\n',
    });
    await world.startBrain();
    await world.post("/v1/model", { api: "openai", url: model.url, name: "scripted", key: "first-key" });
  });
  afterAll(() => Promise.all([world?.close(), model?.close()]));

  async function open(screen = "desktop") {
    const ui = await openPage(world, screen);
    await ui.signIn();
    return ui;
  }

  test("a refused field is explained beside it, a trial can be cancelled, and a refused key is replaced", async () => {
    const { page, see, press, follow, type, inspect } = await open();
    const notesOf = async (label) =>
      page.locator(`[id="${await page.getByLabel(label).getAttribute("aria-describedby")}"]`).textContent();
    await follow("Memory");
    await type("A new note", "x".repeat(5000), "Add");
    await see(/^The text can have at most [\d,]+ characters, and has 5,000\.$/);

    await follow("Settings");
    await type("Another zone", "Mars", "Use this zone");
    await expect.poll(() => notesOf("Another zone")).toBe("This must be a zone's name, such as America/Los_Angeles.");
    for (const name of ["Provider", "Other"]) await press(name);
    await page.getByLabel("Model name").fill("scripted");
    await type("Base URL", "localhost:11434/v1", "Use this model");
    await expect.poll(() => notesOf("Base URL")).toBe("This must start with http:// or https://.");
    expect(await page.locator(".failure").count()).toBe(0);
    await inspect("settings-refused");

    await press("Model");
    await type("Model name", "silent", "Use this model");
    const trial = await until(() => model.requests.find((request) => request.model === "silent"));
    await press("Cancel");
    await see("Cancelled.");
    await until(() => trial.signal.aborted);
    expect((await world.get("/v1/model")).items.map(({ name }) => name)).not.toContain("silent");

    goodKeys.delete("first-key");
    await follow("Home");
    await world.say("Hello?");
    await see("under Settings in the dashboard");
    expect(await page.locator("main").textContent()).not.toMatch(/FARHAND_|API_KEY/);
    await follow("farhand model key");
    await type("API key", "second-key", "Use this key");
    await see("in use from the next call");
    await follow("Home");
    await see("Hello there.");
  });

  test("a Watchdog's answer is Markdown, and Back finds it again, as it finds a search", async () => {
    const watchdog = world.start(["watchdog"]);
    await world.outcome(await world.say("Is the kettle on?"));
    await until(async () => (await world.get("/v1/watchdog")).running);
    const { page, see, follow, type } = await open();
    await follow("Watchdog");
    await type("Ask why", "Why?", "Ask");
    await page.locator("strong", { hasText: "asked" }).waitFor();
    await follow("router#1");
    await see("Event 1");
    await page.getByLabel("Search the events").fill("kettle");
    await page.getByRole("listbox").getByRole("option", { name: "kettle" }).first().click();
    const chosen = await page.getByRole("heading", { name: /^Event (?!1$)/ }).textContent();
    await follow("Tasks");
    await page.goBack();
    await see(chosen);
    expect(await page.getByLabel("Search the events").inputValue()).toBe("kettle");
    await page.goBack();
    await page.reload();
    await see("Nothing else happened.");
    await watchdog.kill("SIGKILL");
  });

  test("refused webhooks are counted and explained, in a row for each reason whatever is sent", async () => {
    const send = (name, body, signature) =>
      world.request("POST", `/v1/hooks/${name}`, body, signature ? { "x-hub-signature-256": signature } : {});
    const sign = (body) => `sha256=${createHmac("sha256", "secret").update(JSON.stringify(body)).digest("hex")}`;
    await Promise.all(
      Array.from({ length: 20 }, (_, n) => [send("alerts", { n }, `sha256=${n}`), send(`other-${n}`, {})]).flat(),
    );
    await send("alerts", {});
    await send("alerts", { id: "1" }, sign({ id: "1" }));
    const counts = async () =>
      Object.fromEntries((await world.get("/v1/refused-hooks")).items.map(({ reason, count }) => [reason, count]));
    await expect.poll(counts).toEqual({ signature: 20, unknown: 20, unsigned: 1, body: 1 });
    expect((await world.farhand("sources")).stderr).toContain("Refused 20 requests to webhook.alerts");

    const { page, see, follow, press } = await open();
    await follow("Triggers");
    await see("The signature was wrong.");
    await see("body.text: is missing");
    await press("Clear");
    await page.getByText("Refused webhooks").waitFor({ state: "detached" });
  });

  test("a renewal leaves today's total whole, also by model and in the chart, on the owner's day", async () => {
    // At any time, one of these is on another day than UTC.
    const timeZone = new Date().getUTCHours() < 11 ? "Etc/GMT+12" : "Pacific/Kiritimati";
    await world.post("/v1/time-zone", { timeZone });
    const { day } = (await world.get("/v1/usage")).today;
    expect(day).not.toBe(new Date().toISOString().slice(0, 10));
    addUsage(world, [
      { day, session: "router", model: "small", usd: 5 },
      { day, session: "task_00000000", model: "large", usd: 16 },
      { day: addDays(day, -1), session: "router", model: "small", usd: 3 },
    ]);
    const { page, see, follow, press, inspect } = await open("phone");
    await follow("Usage");
    await see("The cap is reached.");
    await inspect("usage-capped");
    await press("Allow as much again");
    await see("$0.00 since you renewed the cap");
    expect(await page.getByRole("region", { name: "Today" }).locator(".figure").textContent()).toMatch(/^\$21\.00/);

    const chart = page.getByRole("slider");
    expect(await chart.getAttribute("aria-valuetext")).toMatch(/: \$21\.00, large \$16\.00, small \$5\.00$/);
    await chart.press("ArrowLeft");
    await expect.poll(() => chart.getAttribute("aria-valuetext")).toMatch(/: \$3\.00, small \$3\.00$/);
    const costOf = (name) => page.getByRole("row", { name }).getByRole("cell").first().textContent();
    expect(await costOf("small")).toBe("$8.00");
    await press("Today");
    await expect.poll(() => costOf("small")).toBe("$5.00");
    await press("By task");
    await expect.poll(() => costOf("A task")).toBe("$16.00");
  });

  test("a used invite says so, and an error from while the brain was away is readable and doesn't outlast that", async () => {
    const { page, see, follow, press, inspect } = await open("phone");
    await follow("Machines");
    await press("Make an invite");
    const invite = (await page.getByText("farhand-daemon pair").textContent()).split(" ")[2];
    await world.addMachine("desk", { invite, run: false });
    await see("The invite was used to pair desk.");
    expect(await page.getByText(invite).count()).toBe(0);

    await follow("More");
    await world.killBrain();
    await press("Sign out");
    await see("You are still signed in. The brain can't be reached.");
    expect((await page.getByRole("alert").boundingBox()).width).toBeGreaterThan(300);
    await inspect("sign-out-failed");
    await world.startBrain();
    await see("The connection is back");
    await expect.poll(() => page.locator("body").textContent()).not.toMatch(/can't be reached|is lost/);
    await press("Sign out");
    await see("Sign in to Farhand");
  });
});
