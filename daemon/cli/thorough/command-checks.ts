/** Checks of what a Worker's commands and file jobs count on. */
import { setTimeout as sleep } from "node:timers/promises";
import { JobState } from "../../../common/gen/farhand/v1/job_pb.ts";
import { shellWord } from "../../../common/shell-word.ts";
import { isSingleExecutable } from "../../processes/own-program.ts";
import { findProgram } from "../../processes/programs.ts";
import { waitFor } from "../../processes/wait-for.ts";
import { ok, skip } from "../findings.ts";
import { type Check, command, succeed, textIn, verify, writeFiles } from "./check.ts";
import type { StartedJob } from "./trial.ts";

const BEAT_MS = 100;

export const checkShell: Check = async (trial, place) => {
  // When passed as an argument, Git Bash would halve this text's backslashes and cut it at 8 kB.
  const text = `two \\\\ "é" * %PATH% ${"x ".repeat(5000)}`;
  const line = `echo first\nprintf %s ${shellWord(text)} > second; exit 7`;
  const outcome = await trial.start({ ...place, operation: command(line) }).ended;
  verify(outcome.output.includes("first"), "A command didn't run.", outcome);
  verify(textIn(place.folder, "second") === text, "A command's second line didn't run as it was written.", outcome);
  verify(outcome.exitCode === 7, "A command's exit code was lost.", outcome);
  return ok("A command of two lines and 10 kB runs as it was written, and gives its exit code.");
};

export const checkTerminal: Check = async (trial, place) => {
  const line = '[ -t 0 ] && [ -t 1 ] && stty size && echo ready && read -r word && echo "got-$word"';
  const job = trial.start({ ...place, operation: command(line, { pty: true }) });
  verify(await hasPrinted(job, "ready"), "A command didn't get a terminal.", job.outcomeSoFar());
  const input = { case: "input", value: { jobId: job.id, data: Buffer.from("hello\r") } } as const;
  await succeed(trial, { ...place, operation: input }, "A command on a terminal took no input.");
  const outcome = await job.ended;
  verify(outcome.output.includes("got-hello"), "A command on a terminal didn't read its input.", outcome);
  return ok("A command gets a PTY, and reads what is typed there.");
};

export const checkTemporary: Check = async (trial, place) => {
  const file = `file=$(mktemp "\${TMPDIR:-/tmp}/doctor.XXXXXX") && echo kept > "$file" && cat "$file" && rm "$file"`;
  // On macOS, a bare mktemp and the system bash's here-documents don't simply follow TMPDIR.
  const bare = 'folder=$(mktemp -d) && rmdir "$folder" && cd /usr && /bin/bash -c "cat <<END\ntext\nEND"';
  const outcome = await succeed(
    trial,
    { ...place, operation: command(`${file} && ${bare}`) },
    "A command can't use its temporary folder.",
  );
  verify(outcome.output.includes("kept"), "A temporary file lost its content.", outcome);
  if (process.platform === "win32") return ok("mktemp and here-documents work.");
  const streams = "echo out | cat /dev/stdin > /dev/stdout && echo error > /dev/stderr";
  await succeed(trial, { ...place, operation: command(streams) }, "A command can't open its streams in /dev.");
  return ok("mktemp and here-documents work, and so do /dev/stdin, /dev/stdout and /dev/stderr.");
};

/** The path is as long as those that tsx and Python's multiprocessing use. A system may cut one that is too long. */
const SOCKET_SCRIPT = `
const [fs, net, os] = ["node:fs", "node:net", "node:os"].map(require);
const folder = fs.mkdtempSync(os.tmpdir() + "/doctor-");
process.on("exit", () => fs.rmSync(folder, { recursive: true }));
const path = folder + "/listener-12345.sock";
const server = net.createServer((socket) => socket.end("answered")).listen(path, () => {
  if (!fs.existsSync(path)) throw new Error("The path is too long for a socket: " + path);
  net.connect(path).on("end", () => server.close()).pipe(process.stdout);
});`;

export const checkSocket: Check = async (trial, place) => {
  if (process.platform === "win32") return skip("Programs on Windows use named pipes instead.");
  const node = isSingleExecutable() ? findProgram("node") : process.execPath;
  if (!node) return skip("It takes Node, which isn't on the PATH.");
  const failure = "A command can't use a Unix socket in its temporary folder.";
  const operation = command(`${shellWord(node)} -e ${shellWord(SOCKET_SCRIPT)}`);
  const outcome = await succeed(trial, { ...place, operation }, failure);
  verify(outcome.output.includes("answered"), failure, outcome);
  return ok("A command listens on a Unix socket in its temporary folder, and connects to it.");
};

export const checkStop: Check = async (trial, place) => {
  // It ends by itself, in case the stop misses it.
  const beat = `while [ $SECONDS -lt 15 ] && echo >> beats; do echo beating; sleep ${BEAT_MS / 1000}; done`;
  const job = trial.start({ ...place, operation: command(`env bash -c ${shellWord(beat)} & wait`) });
  verify(await hasPrinted(job, "beating"), "A command couldn't start another program.", job.outcomeSoFar());
  job.stop();
  const outcome = await job.ended;
  verify(outcome.state === JobState.STOPPED, "A command wasn't stopped.", outcome);
  const beats = textIn(place.folder, "beats");
  await sleep(10 * BEAT_MS);
  verify(textIn(place.folder, "beats") === beats, "A program went on after its command was stopped.", outcome);
  return ok("Stopping a command ends what it has started.");
};

export const checkFiles: Check = async (trial, place) => {
  const path = "notes/é.txt";
  writeFiles(place.folder, { [path]: "one\r\ntwo\r\n" });
  const read = await succeed(trial, { ...place, operation: { case: "read", value: { path } } }, "A read failed.");
  verify(read.output.includes("two"), "A read didn't give the file's text.", read);
  const edit = { path, oldText: "two", newText: "2\n3" };
  await succeed(trial, { ...place, operation: { case: "edit", value: edit } }, "An edit failed.");
  verify(textIn(place.folder, path) === "one\r\n2\r\n3\r\n", "An edit didn't leave the file as it should be.");
  const write = { path: "new/file.txt", content: "new\n" };
  await succeed(trial, { ...place, operation: { case: "write", value: write } }, "A write failed.");
  verify(textIn(place.folder, write.path) === write.content, "A write didn't leave the file as it should be.");
  return ok("Files are read, edited and written, and keep their line ends.");
};

/** Waits until the job has printed the text or has ended. The job's own time limit bounds the wait. */
async function hasPrinted(job: StartedJob, text: string): Promise<boolean> {
  const printed = () => job.outcomeSoFar().output.includes(text);
  await waitFor(() => printed() || job.outcomeSoFar().state >= JobState.EXITED, Number.POSITIVE_INFINITY);
  return printed();
}
