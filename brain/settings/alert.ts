import { Problem } from "../../common/problem.ts";
import { commandAlert, type SendAlert, webhookAlert } from "../watchdog/alert.ts";
import type { Values } from "./definitions.ts";

export function alertOf(values: Values): SendAlert | undefined {
  const [url, line] = [values["watchdog.webhook"], values["watchdog.command"]];
  if (url && line) throw new Problem("watchdog.webhook and watchdog.command are both set.", "Keep one.");
  return url ? webhookAlert(url) : line ? commandAlert(line) : undefined;
}
