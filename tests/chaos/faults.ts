/** The faults. Each mends itself, and holds its target meanwhile so that no other falls on it. */

import { spawnSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DatabaseSync } from "@photostructure/sqlite";
import { until } from "../support/programs.ts";
import { ledgerOf } from "./checker.ts";
import { insist } from "./work.ts";

const MODEL_FAULTS = [{ status: 500 }, { status: 429, headers: { "retry-after": "1" } }, { status: 503 }];

/** To a process, a limit of no bytes for a file is a full disk. */
const limitFiles = (pid, size) => spawnSync("prlimit", [`--pid=${pid}`, `--fsize=${size}:`]);

export function faultsOf({ world, replicas, machines, postgres, model, random, wrong, isOver, smallDisks }) {
  const pause = (least, most) => sleep(least + random() * (most - least));
  /** It can't while the database is down. */
  async function restart(replica) {
    while (!(await replica.start().catch(() => undefined))) await sleep(500);
  }
  async function suspend(process, most) {
    process.signal("SIGSTOP");
    await pause(200, most);
    process.signal("SIGCONT");
  }
  async function interrupt(relay, how, most) {
    relay[how]();
    await pause(100, most);
    relay.restore();
  }
  async function restartDaemon(machine, meanwhile = () => pause(0, 500)) {
    await machine.daemon.kill("SIGKILL");
    await meanwhile();
    machine.launchDaemon();
    await sleep(2000);
  }
  async function fillDisk(pids) {
    for (const pid of pids()) limitFiles(pid, 0);
    await pause(200, 1500);
    for (const pid of pids()) limitFiles(pid, "unlimited");
  }

  /** A daemon that starts while it can't write one byte says so and ends. Its service manager would start it again. */
  async function fillMachinesDisk(machine) {
    const { daemon } = machine;
    await fillDisk(() => [daemon.pid, ...machine.keeperPids()]);
    void daemon.finished.then(({ stderr }) => {
      if (machine.daemon !== daemon || !daemon.endedByItself || !stderr.includes("Can't open the journal")) return;
      daemon.endedByItself = false;
      machine.launchDaemon();
    });
  }

  /** Three in a row are more than a step retries. */
  async function failModel() {
    model.faults = Array(1 + Math.floor(random() * 4)).fill(MODEL_FAULTS[Math.floor(random() * MODEL_FAULTS.length)]);
  }

  let submitted = 0;
  /** A job of the owner's own, which first notes in the ledger that it ran. */
  async function submit(machine, rest) {
    const line = `direct${submitted++}`;
    const body = { machine: machine.name, command: `echo ${line} >> $LEDGER; ${rest}` };
    return { line, ...(await insist(world, isOver, "POST", "/v1/jobs", body, line)) };
  }
  /** The missing comma is in a list that the owner meant to make stricter. */
  async function breakPolicy({ machine }) {
    const path = join(machine.home, "policy.toml");
    const good = readFileSync(path, "utf8");
    writeFileSync(path, good.replace("hidden = [", 'hidden = ["a" "b"'));
    const { line } = await submit(machine, "true");
    await pause(300, 1500);
    if (ledgerOf(machine).includes(line)) wrong.push(`${line} ran under a broken policy`);
    writeFileSync(path, good);
  }

  /** The checker reads how it ended. */
  async function runAway(machine, command) {
    const { id } = await submit(machine, command);
    while (id && !isOver() && !(await insist(world, isOver, "GET", `/v1/jobs/${id}?wait=2`))?.endedAt);
  }
  const useMemory = ({ machine }) => runAway(machine, "{ head -c 120M /dev/zero; sleep 30; } | tail -c 120M");
  async function fillSmallDisk({ machine }) {
    const big = join(machine.workspace, "shop", ".git", "big");
    await runAway(machine, `cat /dev/zero > ${big}; sleep 30`);
    await pause(200, 1500);
    rmSync(big, { force: true });
  }

  /** These can fall on a machine while its daemon suffers another fault. */
  const [relays, owners] = [machines.map(({ relay }) => relay), machines.map((machine) => ({ machine }))];
  const faults = {
    "brain killed": [3, replicas, (replica) => replica.kill().then(() => restart(replica))],
    "brain stopped": [1, replicas, (replica) => replica.kill("SIGTERM").then(() => restart(replica))],
    "brain suspended": [3, replicas, (replica) => suspend(replica.process, 8000)],
    "daemon killed": [3, machines, restartDaemon],
    "daemon suspended": [3, machines, (machine) => suspend(machine.daemon, 3500)],
    "keeper killed": [
      1,
      machines,
      async (machine) => spawnSync("kill", ["-KILL", ...machine.keeperPids().map(String)]),
    ],
    "link cut": [6, relays, (relay) => interrupt(relay, "cut", 500)],
    "link frozen": [4, relays, (relay) => interrupt(relay, "freeze", 3500)],
    "machine's disk full": [2, machines, fillMachinesDisk],
    "policy broken": [1, owners, breakPolicy],
    "job at its memory limit": [1, owners, useMemory],
    ...(smallDisks && { "job fills the disk": [1, owners, fillSmallDisk] }),
    "model error": [3, [model], failModel],
  };
  if (postgres)
    faults["database restarted"] = [
      1,
      [postgres],
      () => postgres.restart(() => pause(0, 2000)).then(() => sleep(3000)),
    ];
  else faults["brain's disk full"] = [2, replicas, (replica) => fillDisk(() => [replica.process.pid])];

  /** A journal that keeps nothing, on a machine whose reports don't get through. Farhand can't survive this. */
  async function forget(machine) {
    const ran = await new Promise((resolve) => {
      model.beforeCommand = () => {
        model.beforeCommand = undefined;
        machine.relay.mute();
        resolve(ledgerOf(machine).length);
      };
    });
    await until(() => ledgerOf(machine).length > ran);
    await restartDaemon(machine, async () => {
      machine.relay.cut();
      machine.relay.restore();
      const journal = new DatabaseSync(join(machine.home, "daemon", "journal.db"), { timeout: 5000 });
      journal.exec("delete from jobs");
      journal.close();
    });
  }
  return { faults, withoutJournal: { "journal forgotten": [1, machines, forget] } };
}
