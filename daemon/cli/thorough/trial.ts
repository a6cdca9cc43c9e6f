/**
 * A trial is a test machine in a temporary folder. It uses the daemon's real journal, policy check and keeper, with no
 * link to a brain.
 */
import { randomBytes } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { stringify } from "smol-toml";
import { JobSchema, JobState, Trust } from "../../../common/gen/farhand/v1/job_pb.ts";
import { Problem } from "../../../common/problem.ts";
import { makeAuthority } from "../../egress/authority.ts";
import { reportOf } from "../../jobs/report.ts";
import { cancelEverything, receiveOffer, STOPPED_ON_REQUEST } from "../../jobs/rules.ts";
import { SpoolReader } from "../../jobs/spool.ts";
import { makeStateFolder, statePaths } from "../../jobs/state-folder.ts";
import { LivePolicy } from "../../policy/live-policy.ts";
import { Runner } from "../../runner/runner.ts";
import type { SandboxStatus } from "../../sandbox/self-test.ts";
import { withStore } from "../../secrets/store.ts";
import { openBooks } from "../machine-state.ts";
import { startServer, type TrialServer } from "./trial-server.ts";

export const SECRET_NAME = "DOCTOR_TOKEN";
const COMMAND_SECONDS = 30;

export type TrialJob = Omit<MessageInitShape<typeof JobSchema>, "$typeName" | "ticket" | "trust">;

export interface Outcome {
  state: JobState;
  exitCode: number | undefined;
  reason: string;
  output: string;
}

export interface StartedJob {
  id: string;
  ended: Promise<Outcome>;
  outcomeSoFar(): Outcome;
  stop(): void;
}

export interface Trial {
  /** Holds the workspace and Farhand's state. Jobs must not be able to reach anything else in it. */
  root: string;
  workspace: string;
  /** The file that holds the secret's value. */
  secretFile: string;
  secret: string;
  isConfined: boolean;
  /** The secret's host, a host that the policy allows, and one that it doesn't. */
  servers: Record<"bound" | "allowed" | "unlisted", TrialServer>;
  start(job: TrialJob): StartedJob;
  /** Ends every job with this reason, and refuses new ones. */
  stop(reason: string): void;
  stopReason(): string | undefined;
  close(): Promise<void>;
}

/** `root` is the real path of an empty folder. This changes the process's working directory, as a daemon does. */
export async function startTrial(root: string, sandbox: SandboxStatus): Promise<Trial> {
  const paths = statePaths(join(root, "home"));
  // The name has a space and an accent, as real folders do.
  const workspace = join(root, "my café");
  mkdirSync(workspace);
  makeStateFolder(paths);

  const secret = randomBytes(24).toString("hex");
  const authority = await makeAuthority();
  const server = () => startServer(authority, secret);
  const servers = { bound: await server(), allowed: await server(), unlisted: await server() };
  process.env.NODE_EXTRA_CA_CERTS = join(root, "servers.pem");
  writeFileSync(process.env.NODE_EXTRA_CA_CERTS, authority.certificatePem);
  await withStore(paths, "file", (store) => store.set(SECRET_NAME, secret));
  const policy = {
    workspaces: [workspace],
    hosts: [servers.allowed.host],
    allow_unconfined: true,
    timeout_seconds: COMMAND_SECONDS,
    secrets: { [SECRET_NAME]: { hosts: [servers.bound.host], store: "file" } },
  };
  writeFileSync(paths.policy, stringify(policy));

  process.chdir(paths.keepers);
  const books = openBooks(paths);
  const { journal } = books;
  const runner = new Runner(books, new LivePolicy(paths.policy), paths, sandbox).setMaxListeners(0);
  const scopes = new Set<string>();
  let jobCount = 0;
  let stopReason: string | undefined;

  function offer(job: TrialJob): StartedJob {
    const ticket = { id: `job_${++jobCount}`, createdAt: BigInt(Date.now()) };
    const id = receiveOffer(journal, create(JobSchema, { ...job, ticket, trust: Trust.OWNER }));
    const outcomeSoFar = (): Outcome => {
      const record = journal.find(id);
      if (!record) throw new Problem("The journal has lost a job.");
      const { state, exitCode, reason, output } = reportOf(record, new SpoolReader(paths.spool, id));
      return { state, exitCode, reason, output: Buffer.concat(output ? [output.head, output.tail] : []).toString() };
    };
    const ended = new Promise<void>((resolve) => {
      const look = () => {
        if ((journal.find(id)?.state ?? JobState.LOST) < JobState.EXITED) return;
        runner.off("advanced", look);
        resolve();
      };
      runner.on("advanced", look).advance();
    });
    const stop = () => {
      journal.requestStop(id, STOPPED_ON_REQUEST);
      runner.advance();
    };
    return { id, ended: ended.then(outcomeSoFar), outcomeSoFar, stop };
  }

  const discard = (scope: string) => offer({ scope, operation: { case: "discard", value: {} } }).ended;
  // Start the keeper now, with a job that does nothing. A keeper still starting when the checks end would outlive them.
  await discard("start");
  return {
    ...{ root, workspace, secret, servers },
    secretFile: join(paths.folder, "secrets", SECRET_NAME),
    isConfined: sandbox.kind !== "none",
    start(job) {
      if (stopReason) throw new Problem(stopReason);
      if (job.scope) scopes.add(job.scope);
      return offer(job);
    },
    stop(reason) {
      stopReason = reason;
      cancelEverything(journal, reason);
      runner.advance();
    },
    stopReason: () => stopReason,
    async close() {
      // A scope's temporary folder needn't be under `root`.
      await Promise.all([...scopes].map(discard));
      for (const { close } of Object.values(servers)) close();
    },
  };
}
