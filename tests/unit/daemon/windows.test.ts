/** The parts for Windows and WSL that can run on Linux, with stand-ins for Windows' own programs. */
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ReportSchema } from "../../../common/gen/farhand/v1/job_pb.ts";
import { fromGitBash } from "../../../common/git-bash-path.ts";
import { driveWarning, sandboxProblemOf } from "../../../daemon/cli/sandbox-facts.ts";
import { requireSoundNode } from "../../../daemon/cli/sound-node.ts";
import { jobEnvironment } from "../../../daemon/egress/job-environment.ts";
import { RunningCommand } from "../../../daemon/keeper/command.ts";
import { commandEnvironment } from "../../../daemon/processes/environment.ts";
import { gitBashBeside, inVariables, LIST_MARKED } from "../../../daemon/processes/git-bash.ts";
import { ProcessTree } from "../../../daemon/processes/process-tree.ts";
import { windowsDrives, wslVersion } from "../../../daemon/processes/wsl.ts";
import { requireSystemd, wslService } from "../../../daemon/service/wsl.ts";
import manifest from "../../../package.json" with { type: "json" };

vi.mock("node:fs", async (original) => {
  const fs = await original();
  return { ...fs, existsSync: (path) => path === "/run/systemd/system" || fs.existsSync(path) };
});

function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), "farhand-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text, { mode: 0o755 });
  }
  return folder;
}

describe("Git Bash", () => {
  function run(line) {
    const { args, env } = inVariables(line);
    // These are what Git Bash changes in an argument, and what Windows takes in a variable.
    expect(args.join(" ")).toMatch(/^[^\\\n]{1,1000}$/);
    expect(Math.max(...Object.values(env).map(({ length }) => length))).toBeLessThan(32_767);
    return spawnSync("bash", args, { env: { PATH: process.env.PATH, ...env }, encoding: "utf8" });
  }

  test("it is the one beside git, and its lack is explained", () => {
    const execPath = "C:/Program Files/Git/mingw64/libexec/git-core\n";
    expect(gitBashBeside(execPath, () => true)).toBe("C:\\Program Files\\Git\\bin\\bash.exe");
    expect(() => gitBashBeside(execPath, () => false)).toThrow(
      /this git has no .*bash\.exe.*\nInstall Git for Windows/,
    );
    expect(() => gitBashBeside(undefined)).toThrow(/git isn't on the PATH/);
  });

  test("a line of 100 kB arrives whole, and its programs don't inherit it", () => {
    const text = `\\\\ "$HOME" %PATH% ${"😀".repeat(25_000)}`;
    const line = `# first\ncat <<'END'\n${text}\nEND\nenv | grep JOB_LINE\nexit 7`;
    expect(run(line)).toMatchObject({ status: 7, stdout: `${text}\n` });
  });

  test("a stop finds a job's programs, and the Windows programs that they have started", () => {
    const entry = (pid, parent, environ) => ({
      [`${pid}/ppid`]: `${parent}\n`,
      [`${pid}/winpid`]: `${pid}00\n`,
      [`${pid}/environ`]: environ,
    });
    const cwd = folderWith({
      ...entry(11, 1, "A=b\0JOB=1\0"),
      ...entry(12, 11, "<defunct>"),
      ...entry(13, 1, "JOB=12\0"),
      ...entry(14, 13, "<defunct>"),
    });
    const options = { cwd, env: { PATH: process.env.PATH, MARK: "JOB=1" }, encoding: "utf8" } as const;
    expect(execFileSync("bash", ["--norc", "-c", LIST_MARKED], options)).toBe("1100\n1200\n");
  });

  test("its spelling of a drive is understood", () => {
    expect(["/c/code/a", "/d", "/code/a", "c/a"].map(fromGitBash)).toEqual(["C:/code/a", "D:/", "/code/a", "c/a"]);
  });
});

test("a Node that can't delete é.txt on Windows is refused there", () => {
  for (const version of ["23.11.0", "24.9.0", "24.13.0", "25.2.1"]) {
    expect(() => requireSoundNode("win32", version)).toThrow(`Node ${version} can't delete`);
    requireSoundNode("linux", version);
  }
  for (const version of ["20.19.0", "22.23.2", "24.13.1", "24.100.0", "26.0.0"]) requireSoundNode("win32", version);
});

test("the daemon never calls cpSync, which crashes on Windows if a path isn't ASCII", () => {
  const files = readdirSync("daemon", { recursive: true }).filter((name) => name.endsWith(".ts"));
  expect(files.filter((name) => /\bcpSync\(/.test(readFileSync(join("daemon", name), "utf8")))).toEqual([]);
});

test("a job gets the variables that builds need, and Git Bash leaves its secrets as they are", () => {
  const { platform } = process;
  Object.defineProperty(process, "platform", { value: "win32" });
  vi.stubEnv("OS", "Windows_NT");
  vi.stubEnv("ProgramW6432", "C:\\Program Files");
  onTestFinished(() => {
    Object.defineProperty(process, "platform", { value: platform });
    vi.unstubAllEnvs();
  });
  expect(commandEnvironment({ pty: false })).toMatchObject({ OS: "Windows_NT", PROGRAMW6432: "C:\\Program Files" });
  const secrets = ["KEY", "OTHER"].map((name) => ({ name, value: "/k+ey", rule: { exposed: true } }));
  expect(jobEnvironment({ proxyUrl: "http://127.0.0.1:1", secrets, preload: "" }, {})).toMatchObject({
    KEY: "/k+ey",
    MSYS2_ENV_CONV_EXCL: "KEY=;OTHER=",
  });
});

test("the exit code of a shell that Windows couldn't start fits in a report", async () => {
  const shell = { pid: 0, exitCode: Promise.resolve(0xc0000142), close() {} };
  const prepare = async () => ({ start: () => shell, filter: () => ({ end: () => [] }), finish: () => [] });
  vi.spyOn(ProcessTree.prototype, "members").mockReturnValue([]);
  onTestFinished(() => void vi.restoreAllMocks());
  const limits = { add() {}, remove() {}, lastLook() {} };
  const command = new RunningCommand({ grant: { timeoutSeconds: 60 }, prepare }, limits);
  const { exitCode } = await command.run({ started() {} });
  expect(fromBinary(ReportSchema, toBinary(ReportSchema, create(ReportSchema, { exitCode }))).exitCode).toBe(
    -1073741502,
  );
});

test("each npm script starts with a program that cmd.exe finds", () => {
  const programs = Object.values(manifest.scripts).map((script) => script.split(" ")[0]);
  const isFound = (name) => name === "node" || existsSync(`node_modules/.bin/${name}`) || existsSync(`${name}.cmd`);
  expect(programs.filter((name) => !isFound(name))).toEqual([]);
});

describe("WSL", () => {
  test("it is told from a container on its kernel, and each version gets its own advice", () => {
    expect(wslVersion("4.4.0-19041-Microsoft", true)).toBe(1);
    expect(wslVersion("6.6.87.2-microsoft-standard-WSL2", true)).toBe(2);
    expect(wslVersion("6.6.87.2-microsoft-standard-WSL2", false)).toBeUndefined();
    expect(sandboxProblemOf({ problem: "Install bubblewrap." }, 1)).toContain("--set-version");
    expect(sandboxProblemOf({ problem: "Install bubblewrap." }, 2)).toBe("Install bubblewrap.");
    expect(() => requireSystemd(1, false)).toThrow("--set-version");
    expect(() => requireSystemd(2, false)).toThrow("systemd=true");
  });

  test("a workspace on a Windows drive gets a warning", () => {
    const drives = windowsDrives(
      [
        "drivers /usr/lib/wsl/drivers 9p ro,aname=drivers;fmask=222 0 0",
        "/dev/sdc /drvfs ext4 rw 0 0",
        "C:\\134 /mnt/c 9p rw,noatime,aname=drvfs;path=C:\\;uid=1000 0 0",
        "D: /my\\040disk drvfs rw 0 0",
      ].join("\n"),
    );
    expect(drives).toEqual(["/mnt/c", "/my disk"]);
    expect(driveWarning(["/mnt/code", "/mnt/c/code"], drives)).toMatch(/home: \/mnt\/c\/code\.$/);
    expect(driveWarning(["/mnt/code"], drives)).toBeUndefined();
  });

  test.runIf(process.platform === "linux")(
    "the service has a logon task that keeps the distribution running",
    async () => {
      const folder = folderWith({
        systemctl: "#!/bin/sh\n",
        loginctl: "#!/bin/sh\nexit 1\n",
        wslpath: `#!/bin/sh\n[ $1 = -u ] && exec dirname "$0"\nprintf '%s\\n' "//wsl.localhost/Ubuntu-24.04$2" | tr / '\\\\'\n`,
        "whoami.exe": "#!/bin/sh\nprintf 'User Name SID\\r\\npc\\\\zoe S-1-5-21-7-1001\\r\\n'\n",
        "schtasks.exe": `#!/bin/sh\ncd "$(dirname "$0")"; echo "$1" >> calls
        case $1 in /Create) touch "$3";; /Delete) rm "$3";; *) test -e "$3";; esac\n`,
      });
      vi.stubEnv("PATH", folder + delimiter + process.env.PATH);
      vi.stubEnv("HOME", folder);
      onTestFinished(() => void vi.unstubAllEnvs());
      const service = wslService({ folder, suffix: "" });
      const stopsWhenIdle = async () => (await service.flaws()).some((flaw) => flaw.startsWith("Windows stops WSL"));

      await service.install(service.definition(["farhand-daemon", "run"]));
      expect(readFileSync(join(folder, "calls"), "utf8")).toBe("/Create\n/Run\n");
      expect(readFileSync(join(folder, "task.xml"), "utf16le")).toMatch(
        /<UserId>S-1-5-21-7-1001<.*--headless wsl\.exe --distribution Ubuntu-24\.04 --exec sleep infinity</s,
      );
      expect(await stopsWhenIdle()).toBe(false);
      await service.uninstall();
      expect(await stopsWhenIdle()).toBe(true);
    },
  );
});
