import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { REPOSITORY, scratchProject } from "./scratch-project.ts";

// Without a parser for TypeScript, dependency-cruiser reads no file and reports success.
test("the import rules catch each kind of violation, in type-only and late imports too, and nothing else", () => {
  const leaf = "export interface T { a: 1 }";
  const { root } = scratchProject({
    "brain/cli/leaf.ts": leaf,
    "brain/store/leaf.ts": leaf,
    "brain/stray.ts": leaf,
    "daemon/leaf.ts": leaf,
    "tests/leaf.ts": leaf,
    "brain/api/fine.ts": 'import type { T } from "../cli/leaf.ts"; import "../store/leaf.ts";',
    "brain/store/up.ts": 'import type { T } from "../cli/leaf.ts";',
    "brain/loop/across.ts": 'export const f = async (): Promise<unknown> => (await import("../../daemon/leaf.ts")).a;',
    "brain/loop/around.ts": 'import "../stray.ts";',
    "daemon/across.ts": 'export type { T } from "../brain/store/leaf.ts";',
    "daemon/testing.ts": 'import "../tests/leaf.ts";',
    "common/up.ts": 'import { type T } from "../daemon/leaf.ts";',
    "common/a.ts": 'import type { B } from "./b.ts";',
    "common/b.ts": 'import type { A } from "./a.ts";',
  });
  const { status, stdout } = spawnSync(
    join(REPOSITORY, "node_modules/.bin/depcruise"),
    ["--config", join(REPOSITORY, ".dependency-cruiser.js"), "brain", "common", "daemon"],
    { cwd: root, encoding: "utf8", env: { PATH: process.env.PATH, NO_COLOR: "1" } },
  );
  expect(status).not.toBe(0);
  expect(stdout.match(/(?<=error )\S+ \S+/g).sort()).toEqual([
    "brain-files-belong-to-a-layer: brain/loop/around.ts",
    "brain-imports-only-downward: brain/store/up.ts",
    "brain-never-imports-daemon: brain/loop/across.ts",
    "common-imports-neither-side: common/up.ts",
    "daemon-never-imports-brain: daemon/across.ts",
    "no-cycles: common/a.ts",
    "product-never-imports-tests-or-scripts: daemon/testing.ts",
  ]);
});
