import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { itemsOf } from "../support/approvals.ts";
import { useBrowser } from "../support/browser.ts";
import { until } from "../support/programs.ts";
import { has, sampled } from "../support/real-parts.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, start, workerSays } from "../support/scripts.ts";
import { startWorld } from "../support/test-world.ts";

const ALGORITHMS = { ES256: [-7, "EC"], EdDSA: [-8, "OKP"], RS256: [-257, "RSA"] };

/** Chromium's own authenticator, which counts its signatures. It is made to choose the given algorithm. */
async function addAuthenticator(page, alg) {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("WebAuthn.enable");
  const { authenticatorId } = await devtools.send("WebAuthn.addVirtualAuthenticator", {
    options: {
      protocol: "ctap2",
      transport: "internal",
      hasResidentKey: true,
      hasUserVerification: true,
      isUserVerified: true,
    },
  });
  await page.addInitScript(`
    const create = navigator.credentials.create.bind(navigator.credentials);
    navigator.credentials.create = ({ publicKey }) =>
      create({ publicKey: { ...publicKey, pubKeyCredParams: publicKey.pubKeyCredParams.filter(({ alg }) => alg === ${alg}) } });`);
  return (fault) => devtools.send("WebAuthn.setResponseOverrideBits", { authenticatorId, ...fault });
}

describe.skipIf(!has("chromium") || !canSandbox)("in Chromium", () => {
  const openPage = useBrowser();
  const cases = [
    ["ES256", "phone"],
    ["EdDSA", "desktop"],
    ["RS256", "phone"],
  ];

  test.each(sampled(cases.slice(0, 1), cases))(
    "an %s passkey at the size of a %s approves, also for a machine that is offline",
    async (algorithm, screen) => {
      const world = await startWorld({
        script: workerSays(start("./deploy.sh --to staging; true", { secrets: ["DEPLOY_KEY"] }), done()),
      });
      const desk = await world.addMachine("desk");
      const storeSecret = ["secret", "set", "DEPLOY_KEY", "--exposed", "--store", "file"];
      await desk.start("farhand-daemon", storeSecret, { input: "hunter2-hunter2" }).finished;
      const url = world.url.replace("127.0.0.1", "localhost");
      const ui = await openPage({ ...world, url }, screen);
      const [alg, keyType] = ALGORITHMS[algorithm];
      const misbehave = await addAuthenticator(ui.page, alg);
      const show = (place) => ui.page.goto(`${url}/#/${place}`);
      /** The page would look again by itself, within ten seconds. */
      const nudge = () => ui.page.evaluate('document.dispatchEvent(new Event("visibilitychange"))');
      const approvals = async () => (await world.get("/v1/approvals")).items;
      async function ask(command, fields = { secrets: ["DEPLOY_KEY"] }) {
        const job = await world.post("/v1/jobs", { machine: "desk", command, ...fields });
        return until(async () => (await approvals()).find((approval) => approval.job === job.id));
      }

      await ui.signIn();
      await ui.see("Needs you");
      await show("settings?section=Passkeys");
      await ui.see("show you one job while asking you to sign another");
      const storing = ui.page.waitForRequest(
        (request) => request.method() === "POST" && request.url().endsWith("/passkeys"),
      );
      await ui.press("Make a passkey");
      expect(JSON.parse((await storing).postDataJSON().publicKey).kty).toBe(keyType);
      const [, ...confirming] = (await ui.page.getByText("farhand-daemon passkey add").innerText()).split(" ");
      await ui.inspect("passkey-unconfirmed");
      expect((await desk.cli(...confirming)).stdout).toContain(`can now answer approvals for desk, at ${url}`);
      await until(async () => (await world.get("/v1/passkeys")).items[0].machines.length > 0);
      await nudge();
      await ui.see("It answers for desk");
      await ui.press("Make a passkey");
      await ui.see("already has a passkey");

      await world.say("Deploy the shop");
      const notice = await until(async () =>
        (await world.replies()).find((text) => text.includes("with your passkey")),
      );
      const link = /http\S+#\/approvals\/\w+/.exec(notice)[0];
      const [{ id }] = await approvals();
      expect((await world.request("POST", `/v1/approvals/${id}`, { decision: "approve" })).status).toBe(403);
      await ui.page.goto(link);
      await ui.see("./deploy.sh --to staging");
      await ui.see("gets the real value of DEPLOY_KEY");
      await ui.inspect("approval");
      await misbehave({ isBogusSignature: true });
      await ui.press("Approve");
      await ui.see("desk refused the last answer");
      await ui.inspect("approval-refused");
      await misbehave({});

      // The brain lists approvals in the order of their ids, which needn't be the order of these signatures.
      const [unwanted, wanted] = [await ask("touch unwanted"), await ask("touch wanted")];
      const unconfined = await ask("touch unconfined", { profile: "full" });
      await desk.killDaemon();
      for (const [approval, button, outcome] of [
        [wanted, "Approve", "Approved"],
        [unwanted, "Deny", "Denied"],
        [{ id }, "Approve", "Approved"],
      ]) {
        await show(`approvals/${approval.id}`);
        const card = ui.page.getByRole("region", { name: "This approval" });
        await card.locator(`a[href$="${approval.id}"]`).waitFor();
        await card.getByRole("button", { name: button }).click();
        await card.getByText(`${outcome}, waiting for desk`).waitFor();
      }
      await ui.see("No passkey can approve a job that has your whole account");
      await ui.inspect("approval-waiting");
      const task = await until(async () => (await world.tasks()).find(({ state }) => state === "waiting_machine"));
      await show(`tasks/${task.id}`);
      await ui.see("Deploy the shop");
      await ui.see("Approved, waiting for desk");
      expect(await ui.page.locator(".view").innerText()).not.toMatch(/needs you/i);

      await desk.startDaemon();
      await until(async () => (await world.tasks())[0].state === "done" && existsSync(join(desk.workspace, "wanted")));
      expect((await world.get(`/v1/jobs/${unwanted.job}?wait=60`)).state).toBe("denied");
      expect((await itemsOf(desk, "approvals")).map((approval) => approval.id)).toEqual([unconfined.id]);
      await ui.page.goto(link);
      await ui.see("no longer waits for an answer");
      await ui.inspect("approval-settled");

      const byAddress = await openPage(world, screen);
      await byAddress.signIn();
      await byAddress.see("Needs you");
      await byAddress.page.goto(`${world.url}/#/settings?section=Passkeys`);
      await byAddress.see("Browsers don't allow passkeys at an IP address");
      await byAddress.page.getByText("It answers for desk").scrollIntoViewIfNeeded();
      await byAddress.inspect("passkey-by-address");
      await byAddress.press("Forget");
      await until(async () => (await world.get("/v1/passkeys")).items.length === 0);
    },
  );
});
