import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { removeSync } from "../../../daemon/processes/remove.ts";
import { scratchFolder } from "./scratch.ts";

// Node 24.12's `rmSync` looks at where a link leads.
vi.mock("node:fs", async (original) => {
  const fs = await original();
  const rmSync = (path, options) => {
    if (!fs.existsSync(path)) return;
    if (fs.statSync(path).isDirectory() && !options?.recursive) throw new Error("ERR_FS_EISDIR");
    fs.rmSync(path, options);
  };
  return { ...fs, rmSync };
});

test("a link is removed, and not what it leads to, also on a Node whose rmSync follows it", () => {
  const root = scratchFolder();
  mkdirSync(join(root, "folder"));
  for (const target of ["folder", "missing"]) {
    symlinkSync(target, join(root, "link"));
    removeSync(join(root, "link"));
    expect(readdirSync(root)).toEqual(["folder"]);
  }
});
