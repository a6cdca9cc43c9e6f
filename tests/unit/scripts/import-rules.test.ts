import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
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
    "daemon/link/leaf.ts": leaf,
    "tests/leaf.ts": leaf,
    "brain/cli/fine.ts": 'import type { T } from "./leaf.ts"; import "../store/leaf.ts";',
    "daemon/policy/up.ts": 'import "../link/leaf.ts";',
    "clients/up.ts": 'import "../brain/store/leaf.ts";',
    "brain/store/up.ts": 'import type { T } from "../cli/leaf.ts";',
    "brain/loop/across.ts":
      'export const f = async (): Promise<unknown> => (await import("../../daemon/link/leaf.ts")).a;',
    "brain/loop/around.ts": 'import "../stray.ts";',
    "daemon/across.ts": 'export type { T } from "../brain/store/leaf.ts";',
    "daemon/testing.ts": 'import "../tests/leaf.ts";',
    "common/up.ts": 'import { type T } from "../daemon/link/leaf.ts";',
    "common/a.ts": 'import type { B } from "./b.ts";',
    "common/b.ts": 'import type { A } from "./a.ts";',
  });
  const { status, stdout } = spawnSync(
    join(REPOSITORY, "node_modules/.bin/depcruise"),
    ["--config", join(REPOSITORY, ".dependency-cruiser.js"), "brain", "clients", "common", "daemon"],
    { cwd: root, encoding: "utf8", env: { PATH: process.env.PATH, NO_COLOR: "1" } },
  );
  expect(status).not.toBe(0);
  expect(stdout.match(/(?<=error )\S+ \S+/g).sort()).toEqual([
    "brain-files-belong-to-a-layer: brain/loop/around.ts",
    "brain-imports-only-downward: brain/store/up.ts",
    "brain-never-imports-daemon: brain/loop/across.ts",
    "clients-import-only-common: clients/up.ts",
    "common-imports-neither-side: common/up.ts",
    "daemon-imports-only-downward: daemon/policy/up.ts",
    "daemon-never-imports-brain: daemon/across.ts",
    "no-cycles: common/a.ts",
    "product-never-imports-tests-or-scripts: daemon/testing.ts",
  ]);
});

test("the dashboard's folders import only downward too", () => {
  const { root } = scratchProject({
    "biome.json": readFileSync(join(REPOSITORY, "biome.json"), "utf8"),
    ".gitignore": "dist",
    "brain/web/views/fine.tsx": 'import "../parts/up.tsx";',
    "brain/web/views/up.tsx": 'import "../app.tsx";',
    "brain/web/parts/up.tsx": 'export type { T } from "../views/fine.tsx";',
    "brain/web/data/up.ts": 'import "../parts/up.tsx";',
    "brain/web/app.tsx": 'import "../cli/main.ts";',
  });
  const { stdout } = spawnSync(join(REPOSITORY, "node_modules/.bin/biome"), ["lint", "--reporter=github"], {
    cwd: root,
    encoding: "utf8",
  });
  expect(stdout.match(/(?<=noRestrictedImports,file=.*web\/)[^,]+/g).sort()).toEqual([
    "app.tsx",
    "data/up.ts",
    "parts/up.tsx",
    "views/up.tsx",
  ]);
});
