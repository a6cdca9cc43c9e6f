/**
 * One round of all the Watchdog's checks, called a look. It costs no tokens: work that it queues for the model runs
 * separately.
 */
import { existsSync, statfsSync } from "node:fs";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { Store } from "../store/store.ts";
import type { IncidentKind } from "../store/watchdog-tables.ts";
import type { Alert, SendAlert } from "./alert.ts";
import { conduct } from "./checks/conduct.ts";
import { brokenLogs, endlessSleep, providerErrors, stalledPrograms, unreadEvents } from "./checks/sessions.ts";
import { absentMachines, downSources, silentJobs, stuckOutbox } from "./checks/waits.ts";
import type { Check, Finding, Right, Sight } from "./finding.ts";
import { alertText, reconcile } from "./incidents.ts";
import { giveWork } from "./session.ts";
import { noteLook } from "./silence.ts";
import { openVitals, VITAL_KINDS } from "./vitals.ts";

const ALERTS_AT_ONCE = 10;
/**
 * A finding must last this long to be confirmed. The brain needs up to a second for most things, however often it is
 * checked.
 */
const LEAST_LASTING_MS = 3000;
/** Checks with `needsBrain` are skipped while the brain is down. They would all fail, and report nothing new. */
const CHECKS: { check: Check; kinds: IncidentKind[]; needsBrain?: true }[] = [
  { check: brokenLogs, kinds: ["log"] },
  { check: providerErrors, kinds: ["provider"] },
  { check: conduct, kinds: ["loop", "spend", "stuck", "off_course"] },
  { check: unreadEvents, kinds: ["stalled"], needsBrain: true },
  { check: endlessSleep, kinds: ["stalled"], needsBrain: true },
  { check: stalledPrograms, kinds: ["stalled"], needsBrain: true },
  { check: stuckOutbox, kinds: ["outbox"], needsBrain: true },
  { check: downSources, kinds: ["source"], needsBrain: true },
  { check: absentMachines, kinds: ["machine"], needsBrain: true },
  { check: silentJobs, kinds: ["job"], needsBrain: true },
];
/** Free space must reach this multiple of the limit to close an incident, so a disk near the limit causes only one. */
const DISK_RECOVERS_AT = 1.5;

export interface Watch {
  limits: Omit<Sight, "db" | "now"> & { leastFreeMb: number };
  rights: Right[];
  intervalSeconds: number;
  hasModel(): boolean;
  /** The folder whose disk is watched, and the Watchdog's own file. */
  home: string;
  stateFile: string;
  now(): number;
  /** Why the brain can't be reached, if it can't. */
  brainTrouble(): Promise<string | undefined>;
  /** The cause, if the brain is running but reports that it is unhealthy. */
  writeTrouble(): Promise<string | undefined>;
  /** Throws while the database can't be opened. */
  store(): Promise<Store>;
  sendAlert: SendAlert | undefined;
}

export function createLook(watch: Watch): () => Promise<void> {
  const { limits, rights, intervalSeconds, sendAlert, now } = watch;
  const powers = { rights, hasDirectWay: sendAlert !== undefined };
  const vitals = openVitals(watch.stateFile, powers);
  /** When each finding was first seen with its current snapshot. */
  let firstSeen = new Map<string, number>();

  async function lookInside(isBrainUp: boolean, canBrainWrite: boolean): Promise<void> {
    const store = await watch.store();
    const findings: Finding[] = [];
    const unchecked: IncidentKind[] = [...VITAL_KINDS];
    for (const { check, kinds, needsBrain } of CHECKS) {
      const sight = { ...limits, db: store.db, now: now() };
      const found =
        needsBrain && !(isBrainUp && canBrainWrite)
          ? undefined
          : await check(sight).catch((error) =>
              log.error("A check failed", { kind: kinds[0], cause: messageOf(error) }),
            );
      if (found) findings.push(...found);
      else unchecked.push(...kinds);
    }
    const stateOf = ({ key, snapshot }: Finding) => `${key} ${snapshot}`;
    firstSeen = new Map(findings.map(stateOf).map((state) => [state, firstSeen.get(state) ?? now()]));
    const hasLasted = (finding: Finding) => now() - (firstSeen.get(stateOf(finding)) ?? now()) >= LEAST_LASTING_MS;
    const confirmed = new Set(findings.filter(hasLasted).map(({ key }) => key));
    const opened = await store.transact(async (tx) => {
      await noteLook(tx, { at: tx.now, intervalSeconds, isQuiet: !rights.includes("notify") });
      const incidents = await reconcile(tx, { findings, confirmed, unchecked }, powers);
      if (watch.hasModel()) await giveWork(tx, intervalSeconds);
      return incidents;
    });
    for (const incident of opened) log.warn("An incident", { kind: incident.kind, text: alertText(incident) });
    if (canBrainWrite) vitals.note("database", undefined, now());
    await store.transact(vitals.copyTo);
    vitals.forgetClosed();

    const due = store.db.selectFrom("incidents").selectAll().where("isAlertDue", "=", 1).orderBy("openedAt", "desc");
    for (const incident of await due.limit(ALERTS_AT_ONCE).execute()) {
      if (!(await isSent({ ...incident, text: alertText(incident) }))) break;
      await store.transact(({ db }) =>
        db.updateTable("incidents").set({ isAlertDue: 0 }).where("id", "=", incident.id).execute(),
      );
    }
  }

  /** Sends an alert, and returns whether that worked. A failed alert is retried in the next round. */
  async function isSent(alert: Alert): Promise<boolean> {
    const failure = await sendAlert?.(alert).then(() => undefined, messageOf);
    if (failure) log.error("Can't alert the owner", { cause: failure });
    return !failure;
  }

  async function sendVitalAlerts(): Promise<void> {
    for (const vital of vitals.due()) {
      if (!(await isSent(vital))) return;
      vitals.markAlerted(vital);
    }
  }

  return async () => {
    const brain = await watch.brainTrouble();
    vitals.note("brain", brain, now());
    vitals.note(
      "disk",
      diskTrouble(watch.home, limits.leastFreeMb * (vitals.isOpen("disk") ? DISK_RECOVERS_AT : 1)),
      now(),
    );
    const unhealthy = brain ? undefined : await watch.writeTrouble();
    // If the brain has died since the first probe, the next round reports that.
    if (unhealthy && !(await watch.brainTrouble())) vitals.note("database", unhealthy, now());
    await sendVitalAlerts();
    try {
      await lookInside(!brain, !unhealthy);
    } catch (error) {
      log.error("Can't look at the database", { cause: messageOf(error) });
      // Blame the database only if the brain is up. A suspended brain may hold the lock, even if it was suspended
      // during this round. A brain that never started has no database.
      if (!brain && !(await watch.brainTrouble()))
        vitals.note("database", `The database can't be used: ${messageOf(error)}`, now());
      await sendVitalAlerts();
    }
  };
}

function diskTrouble(folder: string, leastMb: number): string | undefined {
  if (!existsSync(folder)) return `The folder ${folder} is gone.`;
  const { bavail, bsize } = statfsSync(folder);
  const freeMb = Math.floor((bavail * bsize) / 1e6);
  return freeMb < leastMb ? `Only ${freeMb} MB are free on the disk of ${folder}.` : undefined;
}
