import jsQR from "jsqr";
import { spawn } from "node-pty";
import { PNG } from "pngjs";
import { describe, expect, test } from "vitest";
import { useBrowser } from "../support/browser.ts";
import { PROGRAMS, until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { startPushService } from "../support/services/push.ts";
import { startWorld } from "../support/test-world.ts";

const LINK = /^https:\/\/brain\.test\/#sign-in=[\w-]+$/;

function scanPicture(png) {
  const { data, width, height } = PNG.sync.read(png);
  return jsQR(new Uint8ClampedArray(data), width, height, { inversionAttempts: "dontInvert" })?.data;
}

/** Draws a terminal's block characters, white on black, and scans that. */
function scanTerminal(output) {
  const lines = output.match(/[▀▄█][▀▄█ ]+/g) ?? [];
  const picture = new PNG({ width: (lines[0]?.length ?? 1) * 4, height: (lines.length || 1) * 8 });
  for (let at = 0; at < picture.data.length / 4; at++) {
    const [x, y] = [at % picture.width, Math.floor(at / picture.width)];
    const isLit = ["█", y % 8 < 4 ? "▀" : "▄"].includes(lines[y >> 3]?.[x >> 2]);
    picture.data.writeUInt32BE(isLit ? 0xffffffff : 0xff, at * 4);
  }
  return scanPicture(PNG.sync.write(picture));
}

async function dashboardAtTerminal({ server }) {
  const terminal = spawn(process.execPath, [PROGRAMS.farhand, "dashboard"], { env: server.env, cols: 200 });
  let output = "";
  terminal.onData((text) => (output += text));
  await new Promise((ended) => terminal.onExit(ended));
  return output;
}

describe.skipIf(!has("chromium"))("in Chromium", () => {
  const openPage = useBrowser();

  test("a phone signs in by a QR code from the terminal or the dashboard, and can be signed out", async () => {
    const world = await startWorld({ env: { FARHAND_PUBLIC_URL: "https://brain.test" } });
    const [desktop, phone] = [await openPage(world), await openPage(world, "phone")];
    const fromTerminal = scanTerminal(await dashboardAtTerminal(world));
    expect(fromTerminal).toMatch(LINK);
    await desktop.page.goto(`${world.url}/${new URL(fromTerminal).hash}`);
    await desktop.follow("Settings");
    await desktop.press("Sign in a phone");
    const code = desktop.page.getByRole("img", { name: "QR code" });
    const fromDashboard = scanPicture(await code.screenshot());
    expect(fromDashboard).toMatch(LINK);
    await desktop.inspect("phone-code");

    // An installed app has no address bar to open a link in.
    await phone.page.goto(`${world.url}/#/watchdog`);
    await phone.inspect("phone-sign-in");
    await phone.type("Sign-in link", fromDashboard, "Sign in");
    await phone.page.getByRole("heading", { name: "Watchdog", level: 1 }).waitFor();
    const [child, parent] = JSON.parse((await world.farhand("browsers", "--json")).stdout).items.sort(
      (a, b) => Number(!a.parent) - Number(!b.parent),
    );
    expect(child).toMatchObject({ name: "Chrome on Linux", parent: parent.id, expiresAt: parent.expiresAt });
    await desktop.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))");
    await code.waitFor({ state: "detached" });
    await desktop.press("Sign out Chrome on Linux");
    await phone.see("This browser's sign-in has ended.");
    expect(await world.farhand("dashboard", "--sign-out", parent.id)).toMatchObject({ code: 0 });
    await desktop.see("This browser's sign-in has ended.");
  });

  test("the dashboard can be installed, and the Watchdog's push about a dead brain reaches its service worker", async () => {
    const service = await startPushService();
    const world = await startWorld({
      env: {
        FARHAND_PUSH_SERVICES: service.origin,
        FARHAND_WATCHDOG_INTERVAL: "0.2",
        FARHAND_WATCHDOG_LEAST_FREE_MB: "0",
      },
    });
    const watchdog = world.start(["watchdog"]);
    const { page, signIn, see, press, inspect } = await openPage(world, "phone");
    await page.context().grantPermissions(["notifications"]);
    // Chromium would subscribe at Google's service. Ours stands in for that.
    await page.addInitScript(
      `PushManager.prototype.subscribe = async () => ({ toJSON: () => (${JSON.stringify(service.subscription())}) })`,
    );
    const devtools = await page.context().newCDPSession(page);
    let registration;
    devtools.on("ServiceWorker.workerRegistrationUpdated", ({ registrations }) => (registration ??= registrations[0]));
    await devtools.send("ServiceWorker.enable");
    async function installErrors() {
      const { installabilityErrors } = await devtools.send("Page.getInstallabilityErrors");
      // Each test has a private window.
      return installabilityErrors.map(({ errorId }) => errorId).filter((id) => id !== "in-incognito");
    }
    await page.goto(`${world.url}/livez`);
    expect(await installErrors()).toEqual(["no-manifest"]);
    await signIn();
    await page.goto(`${world.url}/#/settings`);
    await page.evaluate("navigator.serviceWorker.ready");
    expect(await installErrors()).toEqual([]);
    const manifest = await devtools.send("Page.getAppManifest");
    const apples = { src: await page.locator("[rel=apple-touch-icon]").getAttribute("href"), sizes: "180x180" };
    for (const { src, sizes } of [...JSON.parse(manifest.data).icons, apples]) {
      const { width, height } = PNG.sync.read(
        Buffer.from(await (await fetch(new URL(src, manifest.url))).arrayBuffer()),
      );
      expect(`${width}x${height}`).toBe(sizes);
    }

    await press("Sign in a phone");
    await see("A phone can't open 127.0.0.1");
    await press("Turn on notifications");
    await press("Send a test");
    await see("Sent.");
    await inspect("phone-notifications");
    expect(service.titles()).toEqual(["Notifications work"]);
    const left = page.waitForResponse((response) =>
      Boolean(response.request().postData()?.includes('"isHidden":true')),
    );
    await page.evaluate(
      "Object.defineProperty(document, 'hidden', { value: true }); document.dispatchEvent(new Event('visibilitychange'))",
    );
    await left;

    await until(() => watchdog.stderr.includes("is looking"));
    await world.killBrain();
    const { text, message } = await until(() => service.requests[1]);
    expect(message).toMatchObject({ title: "Watchdog", body: expect.stringMatching(/brain/i), view: "#/watchdog" });
    const { registrationId } = await until(() => registration);
    for (const _copy of [1, 2])
      await devtools.send("ServiceWorker.deliverPushMessage", { origin: world.url, registrationId, data: text });
    const [worker] = page.context().serviceWorkers();
    const shown = "registration.getNotifications().then((all) => all.map(({ title, body }) => ({ title, body })))";
    await expect.poll(() => worker.evaluate(shown)).toEqual([{ title: "Watchdog", body: message.body }]);
    // No protocol taps a notification, so the worker is given the event.
    await worker.evaluate(`registration.getNotifications().then(([notification]) =>
      dispatchEvent(Object.assign(new NotificationEvent("notificationclick", { notification }), { waitUntil: (work) => work.catch(() => {}) })))`);
    await page.waitForURL(/#\/watchdog$/);
    await page.reload();
    await see("The brain can't be reached");
  });
});
