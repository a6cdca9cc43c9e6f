/**
 * Takes a picture of every view of the dashboard: empty and full, light and dark, on a phone and on a desktop.
 * It checks each with axe-core, and fails if it finds a fault. Build first.
 *
 *   npx tsx tests/screenshots/main.ts FOLDER [PATTERN]
 *
 * PATTERN picks pictures by name, such as "full-usage" or "phone-dark".
 */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { launchChromium } from "../support/chromium.ts";
import { faultsOf } from "../support/page-faults.ts";
import { startScriptedModel } from "../support/scripted-model.ts";
import { makeWorld, ON_SQLITE } from "../support/world.ts";
import { script, seed } from "./seed.ts";

const SCREENS = {
  desktop: { viewport: { width: 1280, height: 800 } },
  phone: { viewport: { width: 390, height: 800 }, isMobile: true, hasTouch: true },
};
const MAX_HEIGHT = 2400;
const PLACES = [
  "home",
  "tasks",
  "machines",
  "usage",
  "triggers",
  "trajectory",
  "watchdog",
  "memory",
  "settings",
  "more",
];

const [folder, pattern = ""] = process.argv.slice(2);
if (!folder) throw new Error("Name a folder for the pictures.");
mkdirSync(folder, { recursive: true });

const model = await startScriptedModel(script);
const world = await makeWorld({
  env: { ...ON_SQLITE, ALERTS_SECRET: "secret", FARHAND_WATCHDOG_INTERVAL: "2", FARHAND_WATCHDOG_LEAST_FREE_MB: "0" },
  toml: '[sources.webhooks.alerts]\nsecret_env = "ALERTS_SECRET"\n',
});
const browser = await launchChromium();
const pages = {};

function complain(fault) {
  console.error(fault);
  process.exitCode = 1;
}

/** Waits until nothing is loading, and the page has stopped changing. */
async function settle(page) {
  const isQuiet = `(() => {
    const [last, now] = [window.lastSeen, document.body.innerHTML];
    window.lastSeen = now;
    return now === last && document.querySelector("h1") && !document.querySelector(".loading");
  })()`;
  await page.evaluate("window.lastSeen = undefined");
  for (let looks = 0; !(await page.evaluate(isQuiet)); looks++) {
    if (looks === 50) return complain(`${page.url()} never came to rest.`);
    await page.waitForTimeout(300);
  }
}

/** `prepare` brings the view into a state that its address alone doesn't. */
async function shoot(name, path, prepare = async (_page, _screen) => {}) {
  for (const [screen, page] of Object.entries(pages)) {
    const nameIn = (scheme) => `${name}-${screen}-${scheme}`;
    const schemes = ["light", "dark"].filter((scheme) => new RegExp(pattern).test(nameIn(scheme)));
    if (schemes.length === 0) continue;
    const { viewport } = SCREENS[screen];
    await page.setViewportSize(viewport);
    await page.goto(`${world.url}/#/${path}`);
    await prepare(page, screen);
    await settle(page);
    // The view scrolls inside the page, so a taller screen is what shows all of it.
    const hidden = await page.locator("main").evaluate((main) => main.scrollHeight - main.clientHeight);
    await page.setViewportSize({ ...viewport, height: Math.min(MAX_HEIGHT, viewport.height + hidden) });
    for (const colorScheme of schemes) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: join(folder, `${nameIn(colorScheme)}.png`) });
      for (const fault of await faultsOf(page)) complain(`${nameIn(colorScheme)}: ${fault}`);
    }
  }
}

const press = (page, name) => page.getByRole("button", { name }).first().click();

try {
  writeFileSync(join(world.server.home, "prices.toml"), "[claude-opus-5-5]\ninput = 5\ncached = 0.5\noutput = 25\n");
  await world.startBrain();
  for (const [screen, options] of Object.entries(SCREENS)) {
    pages[screen] = await (await browser.newContext(options)).newPage();
    pages[screen].on("pageerror", (error) => complain(`${screen}: ${error.message}`));
  }
  await shoot("empty-sign-in", "");
  for (const page of Object.values(pages)) {
    await page.goto("about:blank");
    await page.goto(`${world.url}/${new URL((await world.post("/v1/sign-in-links")).url).hash}`);
    await page.getByRole("navigation").first().waitFor();
  }
  for (const place of PLACES) await shoot(`empty-${place}`, place);

  await world.post("/v1/model", { api: "openai", url: model.url, name: "claude-opus-5-5", key: "a-key" });
  world.start(["watchdog"]);
  const tasks = await seed(world);
  await shoot("full-watchdog-answer", "watchdog", async (page) => {
    await page.getByLabel("Ask why").fill("Why did it change a price without asking?");
    await press(page, "Ask");
    await page.getByText("no rule").waitFor();
  });
  for (const place of PLACES) await shoot(`full-${place}`, place);
  await shoot("full-needs", "home", async (page, screen) => screen === "phone" && press(page, "Needs you"));
  for (const { id, title } of tasks) await shoot(`full-task-${title.split(" ")[0].toLowerCase()}`, `tasks/${id}`);
  await shoot("full-usage-by-task", "usage?by=task&days=7");
  await shoot("full-events", `trajectory/${tasks[2].id}?event=3`);
  await shoot("full-invite", "machines", (page) => press(page, "Make an invite"));
  await world.killBrain();
  await shoot("away-tasks", "tasks");
} finally {
  await browser.close();
  await Promise.all([world.close(), model.close()]);
}
