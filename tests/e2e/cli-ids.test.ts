import { expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { start, workerSays } from "../support/scripts.ts";
import { startWorld } from "../support/test-world.ts";

test("an ID may be a unique prefix, or be left out when only one fits", async () => {
  const world = await startWorld({ script: workerSays(start("echo begun; sleep 600"), { text: "" }) });
  await world.addMachine();
  const refusal = async (...args) => (await world.farhand(...args)).stderr;
  expect(await refusal("task", "stop")).toContain("No task is open");
  await world.say("first");
  await world.say("second");
  await until(async () => (await world.jobs()).filter(({ outputBytes }) => outputBytes > 0).length === 2);
  const [one, two] = await world.tasks();
  const [job] = await world.jobs();

  const [bare, common, jobs, unknown, empty, output] = await Promise.all([
    refusal("task", "stop"),
    refusal("task", "show", "task_"),
    refusal("job", "stop"),
    refusal("task", "show", "u"),
    refusal("task", "stop", ""),
    world.farhand("job", "output", job.id.slice(4, -2)),
  ]);
  for (const listed of [bare, common])
    for (const { id, title } of [one, two]) expect(listed).toContain(`${id}  ${title}`);
  expect(jobs).toContain(`${job.id}  echo begun`);
  expect(unknown).toContain('no task "u"');
  expect(empty).toContain("The ID is empty");
  expect(output.stdout).toBe("begun\n");

  expect((await world.farhand("task", "stop", one.id.slice(5, -1))).stdout).toBe(`${one.id} is cancelled.\n`);
  expect((await world.farhand("session", "show", two.id.slice(0, -1))).stdout).toContain(two.id);
  expect((await world.farhand("task", "steer", "go on")).stdout).toContain(`Sent. ${two.id}`);
  expect((await world.farhand("task", "stop")).stdout).toBe(`${two.id} is cancelled.\n`);
});
