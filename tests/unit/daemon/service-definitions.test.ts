import { execFileSync, spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { statePaths } from "../../../daemon/jobs/state-folder.ts";
import { serviceFor } from "../../../daemon/service/choose.ts";
import { has } from "../../support/real-parts.ts";

const COMMAND = ["/my 100% $HOME & é/node", `<a "b" 'c'>`, "C:\\Users\\Zoë O'Neil\\", 'back\\"slash'];
const definition = (system, command = COMMAND) => serviceFor(statePaths("/state"), system).definition(command);
const python = (script, input) =>
  JSON.parse(execFileSync("python3", ["-c", `import json, sys\n${script}`], { input, encoding: "utf8" }));

describe.skipIf(!has("python3"))("read by Python's parsers", () => {
  test("the launchd agent starts at login, is kept alive, spares its jobs, and gets its words unchanged", () => {
    expect(
      python("import plistlib; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))", definition("launchd")),
    ).toEqual({
      Label: expect.stringMatching(/^local\.farhand-daemon-[\da-f]{8}$/),
      ProgramArguments: COMMAND,
      StandardErrorPath: "/state/daemon/daemon.log",
      RunAtLoad: true,
      KeepAlive: true,
      ThrottleInterval: 2,
      AbandonProcessGroup: true,
      ProcessType: "Interactive",
    });
  });

  test("the Windows task has no window or time limit, runs on battery, restarts, and needs no administrator", () => {
    const script = `import xml.etree.ElementTree as tree
task = tree.fromstring(sys.stdin.buffer.read())
found = {node.tag.split("}")[1]: (node.text or "").strip() for node in task.iter()}
print(json.dumps({**found, "root": task.tag}))`;
    const task = python(script, definition("windows"));
    expect(task).toMatchObject({
      root: "{http://schemas.microsoft.com/windows/2004/02/mit/task}Task",
      LogonTrigger: "",
      ExecutionTimeLimit: "PT0S",
      DisallowStartIfOnBatteries: "false",
      StopIfGoingOnBatteries: "false",
      MultipleInstancesPolicy: "IgnoreNew",
      Interval: "PT1M",
      RunLevel: "LeastPrivilege",
      Command: expect.stringMatching(/conhost\.exe$/),
      Arguments: String.raw`--headless "/my 100% $HOME & é/node" "<a \"b\" 'c'>" "C:\Users\Zoë O'Neil\\" "back\\\"slash"`,
    });
  });
});

test("a Windows path that would be read as a variable is refused", () => {
  expect(() => definition("windows", ["C:\\%PATH%\\node.exe"])).toThrow(/%PATH%.* as a variable/);
});

test.skipIf(process.platform !== "linux" || !has("systemd"))("systemd accepts the brain's units", () => {
  const units = ["farhand", "farhand-watchdog"].map((name) =>
    fileURLToPath(new URL(`../../../deploy/${name}.service`, import.meta.url)),
  );
  const verified = spawnSync("systemd-analyze", ["verify", "--recursive-errors=no", ...units], { encoding: "utf8" });
  expect(verified).toMatchObject({ status: 0, stderr: "" });
});
