/** The keeper: a detached process that owns jobs, so that they outlive the daemon. Its one argument is its id. */

import { rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { KeeperNoticeSchema, KeeperRequestSchema } from "../../common/gen/farhand/v1/keeper_pb.ts";
import { tryLock } from "../../common/lock.ts";
import { log } from "../../common/log.ts";
import { Journal } from "../jobs/journal.ts";
import { makeRoom } from "../jobs/reserve.ts";
import { statePaths } from "../jobs/state-folder.ts";
import { watchStopRequests } from "../jobs/stop-requests.ts";
import { claimCgroups } from "../processes/cgroups.ts";
import { Keeper } from "./keeper.ts";
import { KEEPER_VERSION, keeperAddress, keeperFiles, keeperLock, receiveMessages, sendMessage } from "./wire.ts";

const IDLE_EXIT_MS = 20_000;
const STOPPED_BY_SIGNAL = "The machine's keeper was told to stop, as it is when the machine shuts down.";

const id = process.argv[2];
if (!id) throw new Error("The keeper is started by farhand-daemon, not by hand.");
const paths = statePaths();
// The log may be on a full disk, and the daemon that reads standard output may be gone.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

claimCgroups(id);
makeRoom(paths.folder);
const lock = tryLock(keeperLock(paths, id));
if (!lock.held) throw new Error(`Another process holds the lock of keeper ${id}.`);
const journal = new Journal(paths.journal);
const keeper = new Keeper(id, journal, paths);
watchStopRequests(journal, id, (jobId, reason) => keeper.stop(jobId, reason));
let daemon: Socket | undefined;
let stopping = false;

/**
 * A launch request that races with this exit is not lost. The job still waits in the journal, and the daemon hands it
 * to the next keeper.
 */
const exitIfIdle = () => {
  if (!keeper.isIdle) return;
  keeper.close();
  lock.release();
  for (const file of keeperFiles(paths, id)) rmSync(file, { force: true });
  process.exit(0);
};
const idleTimer = setInterval(() => keeper.isSearching || exitIfIdle(), IDLE_EXIT_MS);

keeper.on("changed", (value) => {
  if (daemon) sendMessage(daemon, KeeperNoticeSchema, { notice: { case: "jobChanged", value } });
  idleTimer.refresh();
  if (!daemon || stopping) exitIfIdle();
});
keeper.on("output", (value) => {
  if (daemon?.writableLength === 0) sendMessage(daemon, KeeperNoticeSchema, { notice: { case: "outputGrew", value } });
});

function serve(socket: Socket): void {
  daemon?.destroy();
  daemon = socket;
  socket.on("error", (error) => log.warn(`Lost the daemon: ${error.message}.`, { keeper: id }));
  socket.on("close", () => {
    if (daemon !== socket) return;
    daemon = undefined;
    // The next daemon starts a keeper of its own.
    exitIfIdle();
  });
  sendMessage(socket, KeeperNoticeSchema, { notice: { case: "servesPorts", value: true } });
  sendMessage(socket, KeeperNoticeSchema, { notice: { case: "version", value: KEEPER_VERSION } });
  receiveMessages(socket, KeeperRequestSchema, ({ request }) => {
    if (request.case === "launch" && !stopping) keeper.launch(request.value);
    if (request.case === "stop") keeper.stop(request.value.jobId, request.value.reason);
    if (request.case !== "portRequest") return;
    const { requestId } = request.value;
    void keeper.ports.answer(request.value).then((reply) => {
      sendMessage(socket, KeeperNoticeSchema, { notice: { case: "portReply", value: { ...reply, requestId } } });
    });
  });
}

process.on("SIGTERM", () => {
  stopping = true;
  keeper.stopAll(STOPPED_BY_SIGNAL);
  exitIfIdle();
});

createServer(serve).listen(keeperAddress(id), () => process.stdout.write("listening\n"));
