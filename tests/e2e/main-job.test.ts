import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { firstRequestTokens } from "../support/first-request.ts";
import { calls, startWorld } from "../support/test-world.ts";

function fixTheShop({ role, news }) {
  if (role === "router") {
    if (news.includes("Created task_")) return { text: "On it." };
    return calls([
      "delegate",
      { title: "Fix shop", brief: "Run the tests; fix what fails.", machine: "laptop", folder: "shop" },
    ]);
  }
  if (news.includes("exited with code 0")) return calls(["report", { status: "done", text: "total() subtracted." }]);
  if (news.includes("exited with code 1")) return calls(["read", { path: "total.sh" }]);
  const runTests = ["start", { command: "sh test.sh" }];
  if (news.includes("$1 - $2")) return calls(["edit", { path: "total.sh", old: "$1 - $2", new: "$1 + $2" }], runTests);
  return calls(runTests);
}

test.each(["openai", "deepseek", "anthropic"])(
  "one question gets a failing test fixed on the named machine, at one model call a command (%s)",
  async (api) => {
    const world = await startWorld({ script: fixTheShop, api, thinking: api !== "openai" });
    const [laptop] = await Promise.all([world.addMachine("laptop"), world.addMachine("desktop")]);
    const shop = join(laptop.workspace, "shop");
    mkdirSync(shop);
    writeFileSync(join(shop, "total.sh"), "total() { echo $(($1 - $2)); }\n");
    writeFileSync(join(shop, "test.sh"), 'echo run >> runs; . ./total.sh; [ "$(total 2 3)" = 5 ]\n');

    const asked = await world.farhand("ask", "run the tests in shop on my laptop and fix what fails", "--wait");

    expect(asked.code).toBe(0);
    expect(asked.stdout).toMatch(
      /^On it.\n"Fix shop" \(task_\w+\) is done:\ntotal\(\) subtracted.\n"Fix shop" has changes in .*\n$/,
    );
    expect(asked.stderr).toContain("Fix shop: exit 1: sh test.sh");
    expect(readFileSync(join(shop, "total.sh"), "utf8")).toBe("total() { echo $(($1 + $2)); }\n");
    expect(readFileSync(join(shop, "runs"), "utf8")).toBe("run\nrun\n");
    expect(await world.tasks()).toMatchObject([{ title: "Fix shop", machine: "laptop", state: "done" }]);
    // Run, read, edit and run, report.
    expect(world.model.requests.filter(({ role }) => role === "worker")).toHaveLength(4);
  },
);

test("the first request of each role is under 1,300 tokens, not counting the project's own facts", async () => {
  const { router, worker } = await firstRequestTokens();
  expect(Math.max(router, worker)).toBeLessThan(1300);
});
