/** Which folder of which machine a message is about. */
import { realpathSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { isAbsolute, relative, sep } from "node:path";
import type { Client } from "../../../clients/typescript/client.ts";
import { FarhandError } from "../../../clients/typescript/errors.ts";
import type { MachineView } from "../../../common/api/views.ts";
import { Problem } from "../../../common/problem.ts";

/** The message fields that name the folder and the machine. */
interface Place {
  folder?: string;
  cwd?: string;
  machine?: string | undefined;
}

/** `folder` may be a path on this computer or on a machine, or a name for the machine to look up in its workspaces. */
export async function placeOf(client: Client, folder?: string): Promise<Place> {
  if (folder === "") throw new Problem("--folder is empty.", "Name a folder, or leave the option out.");
  const machines = await client
    .list<MachineView>("/v1/machines")
    // An outsider's token is shown no machine, and needs none unless it names a folder.
    .catch((error) => (error instanceof FarhandError && error.status === 403 && !folder ? [] : Promise.reject(error)));
  const local = localFolder(folder ?? ".");
  const path = local ?? folder;
  const holders = path && isAbsolute(path) ? machines.filter((machine) => holds(machine, path)) : [];
  const here = holders.filter((machine) => local && machine.hostname === hostname());
  const [only, ...others] = here.length > 0 ? here : holders;
  if (only && path) return { [folder ? "folder" : "cwd"]: path, machine: others.length > 0 ? undefined : only.name };
  if (!folder) return {};

  const isPath = isAbsolute(folder) || /^\.\.?($|[/\\])/.test(folder);
  // A machine that has never been online hasn't reported its workspaces yet.
  const mayBeElsewhere = isAbsolute(folder) && machines.some(({ workspaces }) => workspaces.length === 0);
  if (!isPath || mayBeElsewhere) return { folder };
  const known = machines.slice(0, 10).map(({ name, workspaces }) => `\n  ${name}: ${workspaces.join(", ")}`);
  throw new Problem(
    local || isAbsolute(folder)
      ? `${path} is in no machine's workspace.${known.join("")}`
      : `There is no folder ${folder}.`,
    "Nothing was sent. Name a folder in a workspace, or add one with `farhand-daemon workspace add DIR`.",
  );
}

function holds({ workspaces }: MachineView, path: string): boolean {
  return workspaces.some((workspace) => {
    const rest = relative(localFolder(workspace) ?? workspace, path);
    return !isAbsolute(rest) && rest.split(sep)[0] !== "..";
  });
}

/** The real path, if this computer has such a folder. */
function localFolder(path: string): string | undefined {
  try {
    return statSync(path).isDirectory() ? realpathSync(path) : undefined;
  } catch {
    // The path is missing or unreadable here. It may be a path on another computer.
    return undefined;
  }
}
