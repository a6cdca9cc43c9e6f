import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { parseGitSettings } from "../../../daemon/policy/git-settings.ts";

test.each([
  '[Core]\n\tHooksPath = "my hooks" ; why\n\tbare\n',
  "[core] hooksPath=a\\\nb # [include] path = no\r\n[include]path=~/x",
  '[includeIf "gitdir:~/a]b/"]\npath = "a#b" c\\"d\n[a.B]\nc = \\t\n',
])("settings are read as git reads them: %j", (input) => {
  const listed = execFileSync("git", ["config", "--file", "-", "--null", "--list"], { input, encoding: "utf8" });
  const entries = listed.split("\0").filter(Boolean);
  expect(parseGitSettings(input)).toEqual(entries.map((entry) => `${entry}\ntrue`.split("\n", 2)));
});
