import { expect, onTestFinished, test, vi } from "vitest";
import { targetsOf } from "../../../daemon/folders/in-place/command-targets.ts";

vi.mock("node:path", async (original) => (await original()).win32);

test.each([
  "rm src/a",
  "rm /c/code/src/a",
  "cd /c/code/src && rm a",
  "git -C /c/code/src rm a",
  "rm 'C:\\code\\src\\a'",
])("on Windows, the file that `%s` removes is known", (line) => {
  const { platform } = process;
  Object.defineProperty(process, "platform", { value: "win32" });
  onTestFinished(() => void Object.defineProperty(process, "platform", { value: platform }));
  expect(targetsOf(line, "C:\\code", "C:\\code").removes).toEqual(["src/a"]);
});
