import { expect, test } from "vitest";
import { isWithin, spelledLike } from "../../../brain/machines/machine-paths.ts";
import { reachInClone } from "../../../brain/tasks/folder-record.ts";

test("a job in a clone on Windows names the clone, and its folder there", () => {
  const top = "C:\\Users\\Zoë\\AppData\\Local\\farhand\\folders\\task_1\\shop";
  const clone = { original: "C:\\code\\shop", readable: [] };
  expect(reachInClone({ trust: "owner" }, { top, path: `${top}\\web`, clone: JSON.stringify(clone) })).toMatchObject({
    folder: "web",
    clone: { ...clone, name: "shop" },
  });
});

test("Git Bash's spelling of a drive is understood only for a machine on Windows", () => {
  expect(["C:\\code", "/code"].map((top) => spelledLike(top, "/c/code/web"))).toEqual(["C:/code/web", "/c/code/web"]);
});

test.each([
  ["c:/CODE/shop/web", "C:\\code\\shop", true],
  ["C:\\code\\shop2", "C:\\code\\shop", false],
  ["\\\\nas\\code\\shop", "\\\\nas\\code", true],
  ["/CODE/shop", "/code", false],
  ["/code\\shop", "/code", false],
])("whether %s is within %s", (inner, outer, expected) => {
  expect(isWithin(inner, outer)).toBe(expected);
});
