/** A Worker of the preset `code` that runs one program, on the agent rig. The test plays its machine. */
import { fromBinary } from "@bufbuild/protobuf";
import { onTestFinished } from "vitest";
import { advanceProgram, duePrograms } from "../../brain/calls/programs/advance.ts";
import { createThreads } from "../../brain/calls/programs/replay.ts";
import { openInterpreter } from "../../brain/calls/programs/sandbox/interpreter.ts";
import { openJobs } from "../../brain/machines/jobs.ts";
import { workerRole } from "../../brain/roles/worker/worker.ts";
import { BUILT_IN_PRESETS } from "../../brain/tasks/presets.ts";
import { JobSchema } from "../../common/gen/farhand/v1/job_pb.ts";
import { does, makeRig, says } from "./agent-rig.ts";

/** `first` is the program, or the calls of the Worker's first turn. `later` is asked for each reply after that. */
export async function beginProgram(
  first,
  { later = (_news) => says(), preset = BUILT_IN_PRESETS.code, maxBusyMs = undefined, origin = undefined } = {},
) {
  const firstTurn = typeof first === "string" ? [["run", { code: first }]] : first;
  const rig = await makeRig((_request, { news, isRouter }) =>
    isRouter ? says() : rig.requests.length === 1 ? does(...firstTurn) : later(news),
  );
  const { store, roles, clock } = rig;
  roles.worker = workerRole({ model: roles.worker.model, context: 128_000 }, { maxSteps: 100, preset });
  const counts = { threads: 0, inputs: 0 };
  async function open(source) {
    const { feed, close } = await openInterpreter(source, maxBusyMs);
    counts.threads++;
    return {
      close,
      feed(inputs, signal) {
        counts.inputs += inputs.length;
        return feed(inputs, signal);
      },
    };
  }
  const threads = createThreads(store.db, 16, open);
  const id = await rig.begin("Do it.", origin);
  await rig.step(id);

  const due = () => duePrograms(store.db, clock.now).execute();
  const move = (program, through = store, on = threads) =>
    advanceProgram(through, async () => roles.worker, on, program, new AbortController().signal);
  /** As a restart of the brain does. */
  const forget = () => Promise.all(threads.keptIds().map(threads.close));
  onTestFinished(() => forget().then(rig.close));

  return {
    ...rig,
    id,
    counts,
    threads,
    due,
    move,
    forget,
    /** Runs the programs until they can only wait. */
    async advance() {
      for (let programs = await due(); programs.length > 0; programs = await due())
        for (const program of programs) await move(program.id);
    },
    /** Oldest first, each with its operation's fields. */
    async openJobs() {
      const jobs = await openJobs(store.db).select(["spec", "summary", "kind", "waitsFor", "cancel"]).execute();
      return jobs.reverse().map(({ spec, ...job }) => {
        const { operation, trust } = fromBinary(JobSchema, spec);
        return { ...job, ...operation.value, trust };
      });
    },
    endJob: (summary, output = "", end = undefined) => rig.endJobs(output, (job) => job.summary === summary, end),
    /** The result of the first `run`, once there is one. */
    async result() {
      const index = firstTurn.findIndex(([name]) => name === "run");
      return (await rig.log(id)).find((event) => event.kind === "result" && event.call.index === index);
    },
  };
}
