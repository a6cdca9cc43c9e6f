import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { useBrowser } from "../support/browser.ts";
import { has, sampled } from "../support/real-parts.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, gate, heardBy, requestsOf, start } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";
import { makeWorld, TOKEN } from "../support/world.ts";

const PAGE = '<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>';
const LONG = Array.from({ length: 60 }, (_, index) => `Line ${index}.`).join("\n\n");
const send = (path) => ["use", { tool: "send", args: { path } }];

const [TAKEN, SEEN] = sampled([{ width: 400, height: 300 }, [300, 400]], [{ width: 4032, height: 3024 }, [1936, 2581]]);

/** Gives a JPEG of over 4 MB whose EXIF data says to turn it upright, as a phone's camera makes. */
async function takePhoto(page) {
  const address = await page.evaluate(({ width, height }) => {
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    const tile = new ImageData(128, 128);
    crypto.getRandomValues(tile.data);
    for (let x = 0; x < width; x += 128)
      for (let y = 0; y < height; y += 128) canvas.getContext("2d").putImageData(tile, x, y);
    return canvas.toDataURL("image/jpeg", 0.8);
  }, TAKEN);
  const jpeg = Buffer.from(address.split(",")[1], "base64");
  const exif = Buffer.from("ffe100224578696600004d4d002a00000008000101120003000000010006000000000000", "hex");
  return Buffer.concat([jpeg.subarray(0, 2), exif, jpeg.subarray(2), Buffer.alloc(4_000_000)]);
}

describe.skipIf(!has("chromium") || !canSandbox)("the chat in Chromium", () => {
  const openPage = useBrowser();
  const rest = gate();
  let world;
  let laptop;

  function router(request) {
    const text = heardBy(request).find(({ kind }) => kind === "Message")?.text;
    if (text === undefined || text.startsWith("note")) return { text: "" };
    if (text === "long") return { text: `${LONG}\n\n~~~js\nconst one = "1";\n~~~` };
    if (text === "slow") return { text: `It begins ${"and goes on ".repeat(40)}until it ends.`, halfway: rest.opened };
    if (text !== "report") return calls(["delegate", { title: "Look", brief: "Look.", machine: "laptop" }]);
    return calls(
      ["delegate", { title: "Find", brief: "Find.", machine: "desk" }],
      ["delegate", { title: "Read", brief: "Read.", machine: "laptop", after: ["Find"] }],
    );
  }
  let desk;
  function worker({ transcript, turn }) {
    if (transcript.includes("[Task: Find]"))
      return turn === 0 ? calls(...["report.txt", ".env"].map((name) => send(join(desk.workspace, name)))) : done();
    const path = /read-only, at: (.+\.(jpg|txt))\]/.exec(transcript)?.[1];
    if (transcript.includes("[Task: Read]"))
      return turn === 0 ? start(`ls "$(dirname "${path}")"; cat "${path}"`) : done();
    return turn === 0 ? calls(send(path), send(join(laptop.workspace, "chart.png"))) : done("Here they are.");
  }
  beforeAll(async () => {
    world = await makeWorld({ script: (request) => (request.role === "router" ? router : worker)(request) });
    await world.startBrain();
    laptop = await world.addMachine();
  });
  afterAll(() => world?.close());

  test("a reply shows as it streams, the view follows a send, and a draft outlasts a reload but not a sign-out", async () => {
    const { page, signIn, see, type, inspect } = await openPage(world);
    await signIn();
    await see("What shall we get done?");
    await type("Message Farhand", "long", "Send");
    await page.getByRole("log").getByText("Line 59.").waitFor();
    await page
      .getByRole("log")
      .locator("pre span", { hasText: /^const$/ })
      .waitFor();
    const scroller = page.locator(".scroller");
    const fromEnd = () => scroller.evaluate((box) => Math.round(box.scrollHeight - box.scrollTop - box.clientHeight));
    async function scrollBack() {
      await expect.poll(fromEnd).toBeLessThan(2);
      await scroller.evaluate((box) => box.scrollTo(0, 100));
      await see("Jump to the latest");
    }
    await page.locator(".partial").waitFor({ state: "detached" });
    await scrollBack();
    await type("Message Farhand", "slow", "Send");
    await page.locator(".partial").getByText("It begins").waitFor();
    await inspect("chat-streaming");
    await scrollBack();
    rest.open();
    await page.getByRole("log").getByText("until it ends.").waitFor();
    expect([await page.getByText("It begins").count(), await scroller.evaluate((box) => box.scrollTop)]).toEqual([
      1, 100,
    ]);

    const box = page.getByLabel("Message Farhand");
    await box.fill("Half a thought");
    await page.reload();
    await expect.poll(() => box.inputValue()).toBe("Half a thought");
    await world.farhand("dashboard", "--sign-out");
    await see("Sign in to Farhand");
    expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain("thought");
  });

  test("a phone's photo reaches the Worker as an image, and handed files show safely", async () => {
    writeFileSync(join(laptop.workspace, "chart.png"), PAGE);
    const { page, signIn, see, press, inspect } = await openPage(world, "phone");
    await signIn();
    await see("Up to 10 files of 25 MiB each");
    const buffer = await takePhoto(page);
    await page.locator("input[capture]").setInputFiles({ name: "IMG_1.jpeg", mimeType: "image/jpeg", buffer });
    await see(", was");
    await page.getByLabel("Message Farhand").evaluate((box) => {
      function holding(...files) {
        const data = new DataTransfer();
        for (const file of files) data.items.add(file);
        return data;
      }
      box.dispatchEvent(new ClipboardEvent("paste", { clipboardData: holding(new File(["a,b"], "pasted.csv")) }));
      const dataTransfer = holding(new File([], "empty.log"), new File([new Uint8Array(26 * 2 ** 20)], "huge.zip"));
      box.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    });
    await see("huge.zip wasn't attached. It has 26 MiB, and a file may have 25 MiB.");
    await inspect("chat-attaching");
    await page.reload();
    await press("Send");
    await see("Here they are.");

    const [{ body, transcript }] = requestsOf(world, "worker");
    expect(transcript).toMatch(/pasted\.csv[\s\S]*a,b[\s\S]*empty\.log/);
    const [, image] = /data:image\/jpeg;base64,([^"]+)/.exec(JSON.stringify(body));
    expect(image.length).toBeLessThanOrEqual(5_000_000);
    const size = () =>
      page.locator(".agent img").evaluateAll((all) => all.map((img) => [img.naturalWidth, img.naturalHeight]));
    await expect.poll(size).toEqual([SEEN]);
    expect(await page.getByRole("list", { name: "Attached files" }).count()).toBe(0);
    await inspect("chat-files");

    const link = page.getByRole("link", { name: "Download chart.png" });
    const [download] = await Promise.all([page.waitForEvent("download"), link.click()]);
    expect(readFileSync(await download.path(), "utf8")).toBe(PAGE);
    const { headers } = await fetch(`${world.url}${await link.getAttribute("href")}?view=true`, {
      headers: { authorization: `Bearer ${TOKEN}` },
    });
    expect(headers.get("content-type")).toBe("application/octet-stream");
    expect(headers.get("content-disposition")).toMatch(/^attachment/);
  });

  test.runIf(process.env.THOROUGH)("earlier messages load above, and the one in sight stays in place", async () => {
    for (let number = 1; number <= 60; number++) await world.say(`note ${number}`);
    const { page, signIn, see, press } = await openPage(world);
    await signIn();
    await see("note 60");
    await page.locator(".scroller").evaluate((box) => box.scrollTo(0, 0));
    await see("Jump to the latest");
    const text = await page.locator(".bubble").first().textContent();
    const oldest = page.getByText(text, { exact: true });
    const { y } = await oldest.boundingBox();
    await press("Show earlier messages");
    await expect.poll(() => page.locator(".bubble").first().textContent()).not.toBe(text);
    expect(Math.abs((await oldest.boundingBox()).y - y)).toBeLessThan(2);
  });

  test("a task gets a file from a machine that was away, but not a hidden one", async () => {
    desk = await world.addMachine("desk", { run: false });
    writeFileSync(join(desk.workspace, "report.txt"), "Sales rose.");
    writeFileSync(join(desk.workspace, ".env"), "KEY=decoy-of-the-desk");
    await world.say("report");
    const states = async () => (await world.tasks()).map(({ title, state }) => `${title} ${state}`);
    await expect.poll(states).toEqual(expect.arrayContaining(["Find waiting_machine", "Read queued"]));
    await desk.startDaemon();
    await expect.poll(states).toContain("Read done");
    const { news, transcript } = requestsOf(world, "worker").at(-1);
    expect(transcript).toContain("Another task attached a file of 11 bytes");
    expect(news).toMatch(/\nreport\.txt\nSales rose\./);
    expect(JSON.stringify(world.model.requests.map((request) => request.transcript))).not.toContain("decoy");
  });
});
