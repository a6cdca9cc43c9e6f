/** What the Router is told of the machines' projects, and which of them a delegation means. */
import { listMachines, type Machine, machineNamed } from "../../machines/machines.ts";
import { listedName, listedNames } from "../../machines/names.ts";
import { type Project, pathOf, projectsCalled, projectsOf } from "../../machines/projects.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";

/** The total for all machines, divided evenly among them. */
const IN_FACTS = 40;
const MAX_FACT_LENGTH = 2000;
const MAX_CHOICES = 10;

/** Empty if no machine has reported a project. */
export async function projectsFact(db: Db, machines: Machine[]): Promise<string> {
  const parts: string[] = [];
  for (const { id, name } of machines) {
    const { first, count } = await projectsOf(db, id, Math.floor(IN_FACTS / machines.length));
    while (projectsInWords(first, count).length > MAX_FACT_LENGTH / machines.length) first.pop();
    if (count > 0) parts.push(`On ${name}: ${projectsInWords(first, count)}`);
  }
  return parts.length > 0 ? `Projects. ${parts.join(". ")}` : "";
}

/** In alphabetical order, so that the text stays the same while the same projects are in use. */
export function projectsInWords(first: Project[], count: number): string {
  const workspaces = [...new Set(first.map(({ workspace }) => workspace))].sort();
  const lists = workspaces.flatMap((workspace) => {
    const folders = first.flatMap((project) => (project.workspace === workspace ? project.folder : [])).sort();
    const inside = folders.filter(Boolean);
    return [
      ...(folders.includes("") ? [listedName(workspace)] : []),
      ...(inside.length > 0 ? [`in ${listedName(workspace)}: ${listedNames(inside)}`] : []),
    ];
  });
  const rest = count > first.length ? [`${count - first.length} more, which machines {find} searches`] : [];
  return [...lists, ...rest].join("; ");
}

/**
 * The machine and folder of a new task. A project's name is enough if only one project has it. A folder that is no known
 * project is left for the machine to find.
 */
export async function placeOf(db: Db, machineName: string | null | undefined, folder: string) {
  const named = machineName ? await machineNamed(db, machineName) : undefined;
  const asked = folder.replace(/^\.\/|(?<=.)\/$/g, "");
  const isRelative = asked !== "" && !/^([/~\\]|[a-z]:)|\0/i.test(asked);
  const called = isRelative ? await projectsCalled(db, asked, named?.id) : [];
  const [project] = called;
  if (!project) return { machine: named ?? (await onlyMachine(db)), folder };

  if (called.every((other) => other.machine === project.machine)) {
    const machine = await machineNamed(db, project.machine);
    // A path from the top of a workspace wins over a deeper folder of the same name.
    const exact = called.filter((other) => other.folder === asked || (!other.folder && pathOf(other).endsWith(asked)));
    const [only, ...others] = exact.length > 0 ? exact : called;
    if (only && others.length === 0) return { machine, folder: exact.length > 0 ? folder : pathOf(only) };
  }
  const choices = called.slice(0, MAX_CHOICES).map((one) => `${listedName(pathOf(one))} on ${one.machine}`);
  const more = called.length > choices.length ? ` and ${called.length - choices.length} more` : "";
  throw new Rejection(
    "invalid",
    `Say which machine and full path: ${choices.join(", ")}${more}. Ask the owner if it isn't clear.`,
  );
}

async function onlyMachine(db: Db): Promise<Machine> {
  const [only, ...others] = await listMachines(db);
  if (!only)
    throw new Rejection("not_found", "No machine is paired. The owner pairs one with `farhand machine invite`.");
  if (others.length === 0) return only;
  const names = [only, ...others].slice(0, 20).map(({ name }) => name);
  throw new Rejection("invalid", `Say which machine: ${names.join(", ")}. Ask the owner if it isn't clear.`);
}
