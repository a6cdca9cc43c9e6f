/** `npm run bench` takes every measure, and `npm run bench -- idle` one. docs/performance.md has the results. */

import { cpus } from "node:os";
import { cloneJobs, cloneStart } from "./clone-task.ts";
import { codeMode } from "./code-mode.ts";
import { dashboard } from "./dashboard.ts";
import { inWorld } from "./direct.ts";
import { egress } from "./egress.ts";
import { firstRequest } from "./first-request.ts";
import { fleet } from "./fleet.ts";
import { idle } from "./idle.ts";
import { jobTasksOnPostgres, jobTasksOnSqlite } from "./job-tasks.ts";
import { locks } from "./locks.ts";
import { output } from "./output.ts";
import { ownerWait } from "./owner-wait.ts";
import { routerLoad } from "./router-load.ts";
import { shortCommand } from "./short-command.ts";
import { stepCost } from "./step.ts";
import { takeover } from "./takeover.ts";
import { tasksOnPostgres, tasksOnSqlite } from "./tasks.ts";
import { triggers } from "./triggers.ts";
import { wake } from "./wake.ts";
import { workingDay } from "./working-day.ts";
import { workspaceSize } from "./workspace-size.ts";

const MEASURES = {
  "short-command": shortCommand,
  "workspace-size": workspaceSize,
  "clone-jobs": cloneJobs,
  "clone-start": cloneStart,
  output,
  egress,
  idle: () => inWorld({}, idle),
  step: stepCost,
  fleet,
  "tasks-sqlite": tasksOnSqlite,
  "tasks-postgres": tasksOnPostgres,
  "job-tasks-sqlite": jobTasksOnSqlite,
  "job-tasks-postgres": jobTasksOnPostgres,
  locks,
  "first-request": firstRequest,
  "code-mode": codeMode,
  takeover,
  wake: () => inWorld({}, wake),
  triggers,
  dashboard: () => inWorld({}, dashboard),
  "working-day": workingDay,
  "router-load": routerLoad,
  "owner-wait": () => ownerWait("SQLite"),
  "owner-wait-postgres": () => ownerWait("PostgreSQL"),
};

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(MEASURES);
if (names.some((name) => !MEASURES[name])) {
  console.error(`The measures are ${Object.keys(MEASURES).join(", ")}.`);
  process.exit(2);
}
console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}`);
for (const name of names) {
  console.log(`\n${name}`);
  await MEASURES[name]();
}
