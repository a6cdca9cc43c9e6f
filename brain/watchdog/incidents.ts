/** A finding becomes one incident, which opens, escalates and closes. The owner is alerted once, when it opens. */
import { HOUR_MS, MINUTE_MS } from "../../common/time.ts";
import { newId } from "../store/ids.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import type { IncidentKind } from "../store/watchdog-tables.ts";
import { alertOwner } from "../threads/notices.ts";
import { MAIN_THREAD } from "../threads/threads.ts";
import type { Finding, Repair, Right } from "./finding.ts";
import { repair, repairsInWords } from "./repairs.ts";

/** A fault that returns within this time reopens its incident, with no new alert. */
const SAME_WITHIN_MS = HOUR_MS;
const USUAL_MARGIN_MS = 10 * MINUTE_MS;

export type Incident = Row<"incidents">;

export interface Powers {
  rights: Right[];
  /** Whether alerts can be sent by a webhook or a command. If not, they go to the owner's thread. */
  hasDirectWay: boolean;
}

export const openIncidents = (db: Db) => db.selectFrom("incidents").selectAll().where("closedAt", "is", null);
export const repairsOf = ({ repairs }: Pick<Incident, "repairs">): Repair[] => JSON.parse(repairs);
export const alertText = (incident: Pick<Incident, "text" | "repairs">) =>
  `${incident.text} ${repairsInWords(repairsOf(incident))}`.trim();

const measureOf = (tx: Tx, { measure }: Finding) => measure ?? { value: tx.now, margin: USUAL_MARGIN_MS };

const CONDUCT: IncidentKind[] = ["loop", "stuck", "off_course"];

const isSameConduct = (incident: Incident, { kind, session }: Finding) =>
  incident.sessionId === session && incident.kind !== kind && CONDUCT.includes(incident.kind) && CONDUCT.includes(kind);

interface Look {
  findings: Finding[];
  /** The keys of findings whose snapshot an earlier check saw too. */
  confirmed: Set<string>;
  /** The kinds that couldn't be checked this time. Their incidents are left as they are. */
  unchecked: IncidentKind[];
}

/** Returns the incidents that it opened. */
export async function reconcile(tx: Tx, { findings, confirmed, unchecked }: Look, powers: Powers): Promise<Incident[]> {
  const open = await openIncidents(tx.db).execute();
  const opened: Incident[] = [];
  for (const finding of findings) {
    const incident = open.find(({ key }) => key === finding.key);
    if (incident) await escalate(tx, incident, finding, powers);
    else if (finding.snapshot === undefined || confirmed.has(finding.key))
      opened.push(
        await openIncident(
          tx,
          finding,
          powers,
          open.some((other) => isSameConduct(other, finding)),
        ),
      );
  }
  for (const { id, key, kind, sessionId } of open) {
    if (unchecked.includes(kind) || findings.some((finding) => finding.key === key)) continue;
    // If its task was paused, the incident stays open until the owner has dealt with the task.
    const paused = tx.db
      .selectFrom("sessions")
      .select("id")
      .where("id", "=", sessionId ?? "")
      .where("state", "=", "paused");
    if (kind !== "log" && (await paused.executeTakeFirst())) continue;
    await tx.db.updateTable("incidents").set({ state: "closed", closedAt: tx.now }).where("id", "=", id).execute();
    tx.publish({ type: "incident", id, state: "closed" });
  }
  return opened;
}

/** `isRenamed` means that the owner was already alerted to the same behaviour, as another kind of incident. */
async function openIncident(tx: Tx, finding: Finding, powers: Powers, isRenamed: boolean): Promise<Incident> {
  const { rights, hasDirectWay } = powers;
  const { key, kind, text, session = null, isKnown } = finding;
  const earlier = await tx.db
    .selectFrom("incidents")
    .selectAll()
    .where("key", "=", key)
    .where("closedAt", ">", tx.now - SAME_WITHIN_MS)
    .executeTakeFirst();
  if (earlier) {
    await tx.db.updateTable("incidents").set({ state: "open", closedAt: null }).where("id", "=", earlier.id).execute();
    tx.publish({ type: "incident", id: earlier.id, state: "open" });
    await escalate(tx, { ...earlier, state: "open" }, finding, powers);
    return earlier;
  }
  const made = await repair(tx, finding, [], rights);
  const repairs = JSON.stringify(made ? [made] : []);
  const row = { kind, text, repairs, state: "open", measure: measureOf(tx, finding).value } as const;
  const isNews = rights.includes("notify") && !isRenamed;
  const incident = await tx.db
    .insertInto("incidents")
    .values({
      ...row,
      id: newId("incident"),
      key,
      sessionId: session,
      openedAt: tx.now,
      isAlertDue: isNews && hasDirectWay ? 1 : 0,
    })
    .returningAll()
    .executeTakeFirstOrThrow();
  tx.publish({ type: "incident", id: incident.id, state: "open" });
  if (isNews && !hasDirectWay && !isKnown && !made?.startsWith("pause"))
    await alertOwner(tx, MAIN_THREAD, `Watchdog: ${alertText(incident)}`);
  return incident;
}

async function escalate(tx: Tx, incident: Incident, finding: Finding, { rights }: Powers): Promise<void> {
  const { value, margin } = measureOf(tx, finding);
  if (value < incident.measure + margin) return;
  const tried = repairsOf(incident);
  const made = await repair(tx, finding, tried, rights);
  const change = { kind: finding.kind, text: finding.text, measure: value, state: "escalated" } as const;
  const repairs = made ? JSON.stringify([...tried, made]) : incident.repairs;
  await tx.db
    .updateTable("incidents")
    .set({ ...change, repairs })
    .where("id", "=", incident.id)
    .execute();
  if (made || incident.state === "open") tx.publish({ type: "incident", id: incident.id, state: "escalated" });
}
