import { describe, expect, test } from "vitest";
import { useBrowser } from "../support/browser.ts";
import { startProject } from "../support/project.ts";
import { has } from "../support/real-parts.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, gate, start } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";

const SHOP = `git init -q shop; cd shop; seq 50 > old.txt
  printf '// Adds the tax.\\nexport const total = (net, tax) => net + tax + tax;\\n' > total.js; git add .; git commit -qm first`;
const WORK = `sed -i 's/ + tax + tax/ + tax/' total.js; git commit -qam 'Add the tax once'
  git mv old.txt new.txt; sed -i 's/^7$/seven/' new.txt; mkdir 'plan b'; printf 'if (admin\\342\\200\\256) {}\\n' > 'plan b/x.txt'
  seq 8000 > large.txt; for n in $(seq 12); do echo $n > z$n.txt; done`;
const report = (status, text) => calls(["report", { status, text }]);

describe.skipIf(!has("chromium") || !canSandbox)("in Chromium", () => {
  const openPage = useBrowser();

  async function open(world, screen = "desktop") {
    const ui = await openPage(world, screen);
    await ui.signIn();
    await ui.page.getByRole("navigation").first().waitFor();
    return {
      ...ui,
      visit: async (task) =>
        ui.page.goto(`${world.url}/#/tasks/${task ? (await task.view()).id : ""}`.replace(/\/$/, "")),
    };
  }

  test("a review lists every file, sends its comments back together, and accepts only what it showed", {
    timeout: 300_000,
  }, async () => {
    const { world, run, sh } = await startProject(
      `${SHOP}; mkdir ../notes; echo draft > ../notes/a.md; echo b > ../notes/b.md`,
    );
    const task = await run(
      { folder: "shop" },
      start(WORK),
      done("The tax is added once."),
      start("echo more > more.txt"),
    );
    const { page, visit, see, press, inspect } = await open(world);
    const card = (path) => page.locator("details.file", { has: page.locator("summary", { hasText: path }) });
    await visit(task);

    await see("Accept: bring 1 commit and 16 files into shop");
    const listed = await page.getByRole("list", { name: "Changed files" }).getByRole("listitem").allTextContents();
    expect(listed).toHaveLength(16);
    expect(listed).toEqual(expect.arrayContaining(["renamedold.txt → new.txt+1 −1", "addedplan b/x.txt+1 "]));
    expect(await card("plan b/x.txt").locator("mark").textContent()).toBe("\\u202e");
    await card("total.js").locator(".syntax-keyword").first().waitFor();
    expect(await card("large.txt").locator(".line").count()).toBe(0);

    await card("total.js").getByRole("button", { name: "Comment on line 2" }).click();
    await page.keyboard.type("Round it.");
    await card("new.txt").getByRole("button", { name: "Comment on removed line 7" }).click();
    await page.keyboard.type("Keep the digit.");
    await page.reload();
    await see("Send 2 comments back to the Worker");
    await card("total.js").getByRole("textbox").waitFor();
    expect(await page.locator("main .primary").count()).toBe(1);
    await inspect("review");
    await card("large.txt").locator("summary").click();
    await see("6,000 left");

    const { id } = await task.view();
    const { version } = await world.post(`/v1/tasks/${id}/review`);
    await press("Send 2 comments back to the Worker");
    await see("Accept: bring 1 commit and 17 files into shop");
    const sent = "new.txt, removed line 7:\nKeep the digit.\n\ntotal.js, line 2:\nRound it.";
    expect(task.news().filter((news) => news.includes(sent))).toHaveLength(1);
    expect(await page.getByRole("region", { name: "Story" }).textContent()).toContain(sent);
    await expect(world.post(`/v1/tasks/${id}/accept?reviewed=${version}`)).rejects.toThrow("Review them again");
    expect(sh("git status --short", "shop")).toBe("");
    await press("Accept: bring 1 commit and 17 files into shop");
    await see("Undo in shop");
    expect(sh("git log -1 --format=%s; cat more.txt", "shop")).toBe("Add the tax once\nmore\n");

    const inPlace = await run(
      { folder: "notes" },
      calls(["write", { path: "c.md", content: "c\n" }], ["start", { command: "rm a.md" }]),
      report("failed", "No luck."),
    );
    await visit();
    await expect
      .poll(() => page.getByRole("link", { name: "work1" }).locator(".badge").allTextContents())
      .toEqual(["failed", "to review"]);
    if (process.env.THOROUGH) await inspect("tasks");
    await visit(inPlace);
    await see("Keep the changes in notes");
    if (process.env.THOROUGH) await inspect("in-place");
    await press("Undo in notes");
    await see("You have undone this.");
    expect(sh("ls; cat a.md", "notes")).toBe("a.md\nb.md\ndraft\n");

    await world.farhand("machine", "revoke", "laptop");
    await see("laptop was revoked");
    expect(await page.locator(".verdict button").allTextContents()).toEqual(["Dismiss this result", "Close"]);
    await press("Dismiss this result");
    await see("· discarded");
  });

  test("a task's step streams, and each question has its own draft", { timeout: 300_000 }, async () => {
    const { world, begin } = await startProject();
    const halfway = gate();
    const task = await begin(
      {},
      {
        text: `First I look around. ${"Then I think some more. ".repeat(8)}`,
        ...start("echo looked; exit 3"),
        halfway: halfway.opened,
      },
      report("question", "Go on?"),
      report("question", "Go on?"),
    );
    await expect.poll(task.requests).toHaveLength(1);
    const { page, visit, see, type, inspect } = await open(world, "phone");
    await visit(task);

    await page.locator(".turn.live", { hasText: "First I look around." }).waitFor();
    await inspect("streaming");
    halfway.open();
    await see("exit 3");
    await page.getByLabel("Your answer").fill("Half an ans");
    await page.reload();
    await expect.poll(() => page.getByLabel("Your answer").inputValue()).toBe("Half an ans");
    await task.cli("steer", "Yes, from the terminal.");
    await see("Yes, from the terminal.");
    await expect.poll(() => page.getByLabel("Your answer").inputValue()).toBe("");
    if (process.env.THOROUGH) await inspect("question");

    await type("Your answer", "Yes.", "Answer");
    await see("Finished.");
  });

  test("the day's cap and a task's own each lead to their renewal", { timeout: 300_000 }, async () => {
    const { world, begin } = await startProject("", { toml: "[budget]\ntask_tokens = 1\nday_tokens = 1" });
    const task = await begin({}, start("true"));
    const { page, visit, see, inspect } = await open(world);
    await expect.poll(task.view).toMatchObject({ cap: "day" });
    await visit(task);
    await see("Today's cap is reached");
    if (process.env.THOROUGH) await inspect("day-cap");
    // The Router may use up a renewal of the day's cap, so their number isn't fixed.
    const pressed = new Set();
    async function renew() {
      const words = await page.evaluate(`{
        const button = document.querySelector(".standing .primary");
        button?.click();
        button?.textContent;
      }`);
      if (words) pressed.add(words);
      return (await task.view()).state;
    }
    await expect.poll(renew, { interval: 300, timeout: 60_000 }).toBe("done");
    expect([...pressed]).toEqual(expect.arrayContaining(["Renew today's cap and resume", "Renew its cap and resume"]));
  });
});
