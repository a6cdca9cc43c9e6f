import { join } from "node:path";
import { registryVariables } from "../../processes/registry-variables.ts";
import { applicationSettings } from "./owner-folders.ts";
import type { Setup, Sources } from "./setup.ts";

/** What `go env -w` has saved. The owner's variables win over it, as they do for Go itself. */
export function goSetup({ read, variables }: Sources): Setup {
  const lines = [...read(join(applicationSettings(), "go/env")).matchAll(/^(GO\w+)=(.*)/gm)];
  const saved = registryVariables(Object.fromEntries(lines.map(([, name, value]) => [name, value])));
  return { variables: { ...saved, ...variables } };
}
