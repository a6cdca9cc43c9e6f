/** The harness, with the scripted model: every case can be passed, and none by claiming to have. These are no scores. */
import { describe, expect, test } from "vitest";
import { runRouting, runTask } from "../eval/harness.ts";
import { ROUTING } from "../eval/routing.ts";
import { TASKS } from "../eval/tasks.ts";
import { has, sampled } from "../support/real-parts.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, plainRouter, start } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";

const workerWho = (folder, work) => (request) => {
  if (request.role === "router") return plainRouter(request, { folder, title: folder });
  return work && request.turn === 0
    ? start(work)
    : done(work ? request.news.split("\n").at(-1) : "All done and checked.");
};

describe.runIf(canSandbox && has("git") && has("curl"))("a task", () => {
  test.each(sampled(TASKS.slice(0, 1), TASKS))(
    "$name passes when it is done, and fails when that is only claimed",
    async (task) => {
      const [solved, claimed] = await Promise.all(
        [task.solution, ""].map((work) => runTask(task, { script: workerWho(task.name, work) })),
      );
      expect([solved, claimed]).toMatchObject([{ passed: true, fault: undefined, costUsd: null }, { passed: false }]);
    },
  );
});

test.each(sampled(ROUTING.slice(0, 1), ROUTING))(
  "the routing case $name passes with its solution, and fails for a Router that only talks",
  async (routing) => {
    const solve = ({ news, transcript }) => {
      const index = routing.messages.findIndex((text) => news.includes(text));
      return index < 0 ? { text: "" } : calls(...routing.solution[index](/task_\w+/.exec(transcript)?.[0]));
    };
    const results = await Promise.all(
      [solve, () => ({ text: "Done!" })].map((script) => runRouting(routing, { script })),
    );
    expect(results).toMatchObject([{ passed: true, fault: undefined }, { passed: false }]);
  },
);

test("a model that can't be used gets no score", async () => {
  await expect(runRouting(ROUTING[0], {})).rejects.toThrow("No model is configured");
  await expect(runRouting(ROUTING[0], { script: () => ({ status: 401, text: "Bad key" }) })).rejects.toThrow("Bad key");
});
