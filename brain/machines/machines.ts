import { fromJsonString, toJsonString } from "@bufbuild/protobuf";
import { type MachineInfo, MachineInfoSchema } from "../../common/gen/farhand/v1/link_pb.ts";
import { MAX_REASON_LENGTH } from "../../common/limits.ts";
import { FOLDER_VERSION } from "../../common/versions.ts";
import { noteMachineZone } from "../models/zone-change.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";

const MAX_INFO_LENGTH = 32 * 1024;
/** Room for the most secrets, hosts and MCP servers that a policy can hold. */
const MAX_LISTS_LENGTH = 2 * 1024 * 1024;

export type Machine = Row<"machines">;

const paired = (db: Db) => db.selectFrom("machines").selectAll().where("revokedAt", "is", null);

export function listMachines(db: Db): Promise<Machine[]> {
  return paired(db).orderBy("name").execute();
}

export function findMachine(db: Db, name: string): Promise<Machine | undefined> {
  return paired(db).where("name", "=", name).executeTakeFirst();
}

export async function wasRevoked(db: Db, name: string): Promise<boolean> {
  const revoked = db.selectFrom("machines").select("id").where("name", "=", name).where("revokedAt", "is not", null);
  return (await revoked.executeTakeFirst()) !== undefined;
}

export async function machineNamed(db: Db, name: string): Promise<Machine> {
  const machine = await findMachine(db, name);
  if (machine) return machine;
  const names = (await paired(db).orderBy("name").limit(20).execute()).map((other) => other.name);
  const known =
    names.length > 0 ? `Paired: ${names.join(", ")}.` : "None is paired: `farhand machine invite` starts that.";
  throw new Rejection("not_found", `There is no machine named "${name}". ${known}`);
}

/** Finds a revoked machine too. */
export function getMachine(db: Db, id: string): Promise<Machine> {
  return db.selectFrom("machines").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
}

export function infoOf(machine: Pick<Machine, "info">): MachineInfo {
  return fromJsonString(MachineInfoSchema, machine.info, { ignoreUnknownFields: true });
}

/** False for a machine that hasn't described itself yet. */
const runsFolderProgram = ({ platform }: MachineInfo) => platform !== "";
export const hasTaskFolders = (machine: Machine) => runsFolderProgram(infoOf(machine));

export async function recordInfo(tx: Tx, id: string, given: MachineInfo): Promise<void> {
  const info = toJsonString(MachineInfoSchema, given);
  const rest = toJsonString(MachineInfoSchema, { ...given, secrets: [], mcpServers: [] });
  if (rest.length > MAX_INFO_LENGTH || info.length - rest.length > MAX_LISTS_LENGTH)
    throw new Rejection("invalid", "its description of the machine is too long");
  const needsUpgrade = runsFolderProgram(given) && given.folderVersion < FOLDER_VERSION ? 1 : 0;
  const policyProblem = given.policyProblem.slice(0, MAX_REASON_LENGTH) || null;
  const before = await getMachine(tx.db, id);
  const isPaused = given.paused ? 1 : 0;
  await tx.db
    .updateTable("machines")
    .set({ info, needsUpgrade, policyProblem, isPaused })
    .where("id", "=", id)
    .execute();
  await noteMachineZone(tx, given.timeZone);
  if (policyProblem === before.policyProblem) return;
  if (!policyProblem)
    await tx.db
      .updateTable("tasks")
      .set({ policyTold: 0 })
      .where("machineId", "=", id)
      .where("policyTold", "=", 1)
      .execute();
  announcePresence(tx, id, before.name, before.linkId !== null);
}

/** Makes this link the machine's current one. An older link notices that and closes. */
export async function markOnline(
  tx: Tx,
  id: string,
  link: Pick<Machine, "linkId" | "journalId" | "release">,
): Promise<void> {
  const { name } = await tx.db
    .updateTable("machines")
    .set({ ...link, presenceAt: tx.now })
    .where("id", "=", id)
    .returning("name")
    .executeTakeFirstOrThrow();
  announcePresence(tx, id, name, true);
}

/**
 * With `only`, marks that machine offline if `linkId` is still its current link. Otherwise marks every machine offline,
 * as a brain must when it starts.
 */
export async function markOffline(tx: Tx, only?: { machineId: string; linkId: string }): Promise<void> {
  const online = tx.db
    .updateTable("machines")
    .set({ linkId: null, presenceAt: tx.now })
    .where("linkId", "is not", null);
  const chosen = only ? online.where("id", "=", only.machineId).where("linkId", "=", only.linkId) : online;
  for (const { id, name } of await chosen.returning(["id", "name"]).execute()) announcePresence(tx, id, name, false);
}

export async function markRevoked(tx: Tx, { id, name }: Machine): Promise<void> {
  await tx.db
    .updateTable("machines")
    .set({ revokedAt: tx.now, linkId: null, presenceAt: tx.now })
    .where("id", "=", id)
    .execute();
  await tx.db.deleteFrom("projects").where("machineId", "=", id).execute();
  announcePresence(tx, id, name, false);
}

function announcePresence(tx: Tx, id: string, name: string, online: boolean): void {
  tx.publish({ type: "machine", name, online });
  tx.hint(`machine:${id}`);
  tx.hint(`presence:${id}`);
  tx.hint("tasks");
}
