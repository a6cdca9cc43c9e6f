/** The owner's side of approvals, through the built `farhand-daemon`. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "./programs.ts";

export const itemsOf = async (machine, ...args) => JSON.parse((await machine.cli(...args, "--json")).stdout).items;

export const approvalFor = (machine, job) =>
  until(async () => (await itemsOf(machine, "approvals")).find((item) => item.job === job));

/** Changes settings of the policy's template, as an editor would. */
export function setPolicy(machine, settings) {
  const path = join(machine.home, "policy.toml");
  let text = readFileSync(path, "utf8");
  for (const [key, value] of Object.entries(settings)) {
    text = text.replace(new RegExp(`^${key} = .*`, "m"), `${key} = ${JSON.stringify(value)}`);
  }
  writeFileSync(path, text);
}
