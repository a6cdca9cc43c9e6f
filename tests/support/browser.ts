/** The dashboard as a test sees it. */
import { join } from "node:path";
import { afterAll, expect, onTestFinished } from "vitest";
import { launchChromium } from "./chromium.ts";
import { faultsOf } from "./page-faults.ts";

const SCREENS = {
  desktop: { viewport: { width: 1280, height: 800 }, colorScheme: "light" },
  phone: { viewport: { width: 390, height: 800 }, colorScheme: "dark", isMobile: true, hasTouch: true },
};
const UNDER_MORE = ["Triggers", "Trajectory", "Watchdog", "Memory", "Settings"];

export function useBrowser() {
  let launching;
  afterAll(async () => (await launching)?.close());

  /** The test also fails on an uncaught error, a breach of the page's policy, or a request to another origin. */
  return async function openPage(world, screen = "desktop") {
    launching ??= launchChromium();
    const context = await (await launching).newContext(SCREENS[screen]);
    const page = await context.newPage();
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => /Content.Security|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => request.url().startsWith(world.url) || faults.push(request.url()));
    page.on("dialog", (dialog) => dialog.accept());
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });

    const ui = {
      page,
      /** Through the relay, whose port outlasts a restart of the brain. */
      signIn: async () => page.goto(`${world.url}/${new URL((await world.post("/v1/sign-in-links")).url).hash}`),
      see: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
      press: (name) => page.getByRole("button", { name, exact: true }).first().click(),
      /** On a phone, the places that the bottom bar has no room for are reached through More. */
      async follow(name) {
        if (screen === "phone" && UNDER_MORE.includes(name)) await ui.follow(/^More$/);
        await page.getByRole("link", { name }).first().click();
      },
      async type(label, text, button) {
        await page.getByLabel(label).fill(text);
        await ui.press(button);
      },
      /** Checks what is shown with axe-core, and that it fits the screen. SCREENSHOTS names a folder to keep a picture in. */
      async inspect(name) {
        await page.locator(".loading").first().waitFor({ state: "detached" });
        if (process.env.SCREENSHOTS)
          await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${screen}.png`) });
        expect(await faultsOf(page), name).toEqual([]);
      },
    };
    return ui;
  };
}
