import { expect, test, vi } from "vitest";
import { ensureSystemPackages, installLine } from "../../../scripts/system-packages.js";

async function ensure(differences) {
  const machine = {
    has: (part) => part === "git",
    hasApt: true,
    isRoot: false,
    agrees: vi.fn(async () => true),
    say: vi.fn(),
    run: vi.fn(() => true),
    ...differences,
  };
  await ensureSystemPackages(["git", "postgres"], machine);
  return machine;
}

test("nothing is said or done when everything is there", async () => {
  const { say, run, agrees } = await ensure({ has: () => true });
  for (const step of [say, run, agrees]) expect(step).not.toHaveBeenCalled();
});

test("root gets only what is missing, unasked, and no system database server with it", async () => {
  const { run, agrees } = await ensure({ isRoot: true });
  expect(agrees).not.toHaveBeenCalled();
  expect(run).toHaveBeenCalledWith([
    "sh",
    "-c",
    expect.stringMatching(/create_main_cluster = off.*\d postgresql \|\| exit$/s),
  ]);
});

test("anyone else is asked before sudo runs", async () => {
  const { run, agrees } = await ensure({});
  expect(agrees).toHaveBeenCalledBefore(run);
  expect(run).toHaveBeenCalledWith(["sudo", "sh", "-c", expect.any(String)]);
});

test.each([
  ["the answer is no", { agrees: async () => false }, 0],
  ["the system isn't Debian", { hasApt: false, isRoot: true }, 0],
  ["the install fails", { run: vi.fn(() => false) }, 1],
])("when %s, it prints the line to run and goes on", async (_, differences, runs) => {
  const { run, say } = await ensure(differences);
  expect(run).toHaveBeenCalledTimes(runs);
  expect(say).toHaveBeenLastCalledWith(expect.stringContaining(installLine(["postgres"])));
});
