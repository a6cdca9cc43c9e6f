/**
 * What `install` saves for the service, which starts with none of the owner's environment variables. A proxy variable
 * may hold a password, so they are kept in this private file and not in the service's definition.
 */
import { readFileSync } from "node:fs";
import * as z from "zod/mini";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { codeOf, Problem } from "../../common/problem.ts";
import type { StatePaths } from "../jobs/state-folder.ts";

const recordSchema = z.object({
  /** What runs as `farhand-daemon`: an executable, or Node and a script. */
  program: z.array(z.string()).check(z.minLength(1)),
  environment: z.record(z.string(), z.string()),
});

export type ServiceRecord = z.infer<typeof recordSchema>;

/** Undefined if no service is installed. */
export function readServiceRecord(paths: StatePaths): ServiceRecord | undefined {
  try {
    return recordSchema.parse(JSON.parse(readFileSync(paths.service, "utf8")));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw new Problem(`Can't read ${paths.service}.`, "Run `farhand-daemon install` to write it again.");
  }
}

export function saveServiceRecord(paths: StatePaths, record: ServiceRecord): void {
  writePrivateFile(paths.service, `${JSON.stringify(record, null, 2)}\n`);
}

/**
 * Gives this process the variables that the service was installed with. If they include proxy settings, those replace
 * all of this process's own.
 */
export function adoptEnvironment({ environment }: ServiceRecord): void {
  const namesProxy = Object.keys(environment).some((name) => /_proxy$/i.test(name));
  for (const name of Object.keys(process.env)) if (namesProxy && /_proxy$/i.test(name)) delete process.env[name];
  Object.assign(process.env, environment);
}
