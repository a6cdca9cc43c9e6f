import { z } from "zod";
import { MACOS_TRUST } from "../../../common/needs.ts";
import { startTaskJob } from "../../calls/awaited-jobs.ts";
import { isProgramsCall } from "../../calls/programs/inputs.ts";
import { defineTool } from "../../loop/tool.ts";
import { MAX_TIMEOUT_SECONDS } from "../../machines/jobs.ts";

/** A command on a PTY that goes quiet is more likely to be asking something than working. */
const EXPECTED_SECONDS = { pipes: 120, pty: 5 };
/** A program's commands wake the Worker only when they seem to hang. */
const EXPECTED_IN_PROGRAM_SECONDS = 900;

const seconds = z.number().positive().max(MAX_TIMEOUT_SECONDS);

export const start = defineTool({
  name: "start",
  description: "Start a shell command. Its end comes as a later message.",
  args: {
    command: z.string().min(1),
    cwd: z.string().optional(),
    background: z.boolean().optional().describe("Carry on at once. Use this, not &."),
    until: z
      .string()
      .min(1)
      .max(200)
      .optional()
      .describe("For servers: wake you when it prints this, or either of a|b, and leave it running."),
    pty: z.boolean().optional().describe("Give it a terminal, for prompts."),
    expect: seconds.optional().describe("Seconds after which to show you its output if it still runs. Default 120."),
    timeout: seconds.optional().describe("Seconds after which to stop it."),
    secrets: z.array(z.string()).max(32).optional().describe("Names of the machine's secrets, as variables."),
    profile: z.enum(["full", MACOS_TRUST]).optional().describe("Asks the owner. full: no sandbox."),
    ports: z.array(z.number().int().min(1).max(65535)).max(16).optional().describe("Local ports it serves or dials."),
  },
  gives: {
    type: "{exitCode: number, output: string, job: string, truncated?: true}",
    note: "Waits for the command's end, and doesn't throw for its exit code. With background or until, it doesn't wait, and has no exitCode.",
  },
  async run({ tx, session }, { command, cwd, until, pty, expect, timeout, ...rest }, call) {
    const { background: detached = false, ...same } = rest;
    const background = detached && !until;
    const usual = isProgramsCall(call) ? EXPECTED_IN_PROGRAM_SECONDS : EXPECTED_SECONDS[pty ? "pty" : "pipes"];
    const expected = expect ?? (background ? undefined : usual);
    const value = {
      line: command,
      cwd,
      pty,
      ...same,
      cue: until,
      takesInput: detached,
      timeoutSeconds: Math.ceil(timeout ?? 0),
    };
    const job = await startTaskJob(
      tx,
      session,
      call,
      { case: "command", value },
      { background, awaitsCue: Boolean(until), overdueAfterMs: expected && Math.ceil(expected) * 1000 },
    );
    return { result: `${job.id} submitted.`, wake: false, value: { job: job.id, output: "" } };
  },
});
