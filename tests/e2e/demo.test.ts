import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";

test.runIf(process.env.THOROUGH)(
  "the demo says that its model is scripted, and fixes the test across a cut link",
  async () => {
    const { stdout } = await promisify(execFile)(process.execPath, ["--import", "tsx", "scripts/demo.ts"]);
    expect(stdout).toMatch(
      /SCRIPTED[\s\S]*Cutting the link[\s\S]*\+.*price \* count[\s\S]*asked for 2 times and started 2 times/,
    );
  },
);
