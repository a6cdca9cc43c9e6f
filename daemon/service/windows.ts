import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { Problem } from "../../common/problem.ts";
import { statePaths } from "../jobs/state-folder.ts";
import { removeSync } from "../processes/remove.ts";
import { waitFor } from "../processes/wait-for.ts";
import { runningDaemon } from "./running.ts";
import { runTool, type Service, type ServiceSetting, succeeds, xmlText } from "./service.ts";

const STOP_MS = 10_000;

/** Uses a logon task, because a Windows service would need an administrator and have another account's credentials. */
export function windowsService({ suffix, folder }: ServiceSetting): Service {
  const name = `farhand-daemon-${userInfo().username}${suffix}`;
  const path = join(folder, "task.xml");
  const schtasks = (verb: string, ...args: string[]) => runTool("schtasks.exe", [verb, "/TN", name, ...args]);
  const daemon = () => runningDaemon(statePaths(dirname(folder)));

  /** Ending a task ends only its first process, which here is the console host. */
  async function end() {
    await succeeds(schtasks("/End"));
    const note = daemon()?.note;
    if (note?.isService) await succeeds(runTool("taskkill.exe", ["/F", "/PID", String(note.pid)]));
    if (!(await waitFor(() => !daemon()?.note?.isService, STOP_MS)))
      throw new Problem(`The daemon of ${name} didn't end.`);
  }

  return {
    title: `the logon task ${name}`,
    path,
    definition,
    async install(text) {
      saveTask(path, text);
      await schtasks("/Create", "/XML", path, "/F");
    },
    async uninstall() {
      await succeeds(schtasks("/Change", "/DISABLE"));
      await end();
      if (await succeeds(schtasks("/Query"))) await schtasks("/Delete", "/F");
      removeSync(path, { force: true });
    },
    async restart() {
      await end();
      await schtasks("/Change", "/ENABLE");
      await schtasks("/Run");
    },
    async stop() {
      // Disable the task, or its timer would start it again within a minute.
      await schtasks("/Change", "/DISABLE");
      await end();
    },
    async flaws() {
      const task = await schtasks("/Query", "/XML").catch(() => undefined);
      if (task === undefined) return ["Task Scheduler doesn't have it. Run `farhand-daemon install`."];
      return task.includes("<Enabled>false")
        ? ["It is disabled, also for the next logon. Run `farhand-daemon start`."]
        : [];
    },
  };
}

/** schtasks takes UTF-16 only. */
export function saveTask(path: string, text: string): void {
  writePrivateFile(path, Buffer.from(`\ufeff${text.replace("UTF-8", "UTF-16")}`, "utf16le"));
}

function definition(command: string[]): string {
  const { USERDOMAIN } = process.env;
  return logonTask(`${USERDOMAIN ? `${USERDOMAIN}\\` : ""}${userInfo().username}`, command.map(quote).join(" "));
}

/**
 * A headless console host keeps a window from opening. RestartOnFailure covers only a failure to launch, so a timer
 * starts the task every minute, which does nothing while it runs.
 */
export function logonTask(account: string, commandLine: string): string {
  const user = xmlText(account);
  return `<?xml version="1.0" encoding="UTF-8"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>Farhand daemon</Description></RegistrationInfo>
  <Triggers>
    <LogonTrigger><UserId>${user}</UserId></LogonTrigger>
    <TimeTrigger>
      <Repetition><Interval>PT1M</Interval></Repetition>
      <StartBoundary>2020-01-01T00:00:00</StartBoundary>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="Owner">
      <UserId>${user}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
    <IdleSettings><StopOnIdleEnd>false</StopOnIdleEnd></IdleSettings>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
    <RestartOnFailure><Interval>PT1M</Interval><Count>255</Count></RestartOnFailure>
  </Settings>
  <Actions Context="Owner">
    <Exec>
      <Command>%SystemRoot%\\System32\\conhost.exe</Command>
      <Arguments>--headless ${xmlText(commandLine)}</Arguments>
    </Exec>
  </Actions>
</Task>
`;
}

/** Quotes by the rules of CommandLineToArgvW. Task Scheduler expands variables first, and they can't be escaped. */
function quote(word: string): string {
  const variable = word
    .split("%")
    .slice(1, -1)
    .find((name) => process.env[name] !== undefined);
  if (variable) throw new Problem(`Windows would read %${variable}% in ${word} as a variable.`, "Use another folder.");
  return `"${word.replace(/(\\*)("|$)/g, (_, slashes, mark) => `${slashes}${slashes}${mark && '\\"'}`)}"`;
}
