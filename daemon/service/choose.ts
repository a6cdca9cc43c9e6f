import { createHash } from "node:crypto";
import { farhandHome } from "../../common/home.ts";
import { Problem } from "../../common/problem.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { wslVersion } from "../processes/wsl.ts";
import { launchdService } from "./launchd.ts";
import type { Service, ServiceSetting } from "./service.ts";
import { systemdService } from "./systemd.ts";
import { windowsService } from "./windows.ts";
import { wslService } from "./wsl.ts";

const SERVICES: [names: string[], make: (setting: ServiceSetting) => Service][] = [
  [["systemd", "linux"], (setting) => (wslVersion() ? wslService(setting) : systemdService(setting))],
  [["launchd", "darwin", "macos"], launchdService],
  [["windows", "win32"], windowsService],
];

export function serviceFor({ home, folder }: StatePaths, system: string = process.platform): Service {
  const make = SERVICES.find(([names]) => names.includes(system))?.[1];
  if (!make) throw new Problem(`There is no service for "${system}".`, "There are systemd, launchd and windows.");
  const isUsual = home === farhandHome({ ...process.env, FARHAND_HOME: "" });
  return make({ folder, suffix: isUsual ? "" : `-${createHash("sha256").update(home).digest("hex").slice(0, 8)}` });
}
