import { withQuery } from "../../../clients/typescript/client.ts";
import type { DiagnosisView, ProbeView } from "../../../common/api/session-views.ts";
import { visibleText } from "../../../common/visible.ts";
import { findBrain } from "../client/connect.ts";
import { resolveId } from "../client/resolve-id.ts";
import { MODEL_WAIT, sessionPath } from "./sessions.ts";

/** Exits with 1 while the session is failing or damaged. */
export async function doctor(
  given: string,
  options: { probe?: boolean; repair?: boolean; json?: boolean },
): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "session", given);
  const say = (line: string | false | undefined) => !options.json && line && console.log(visibleText(line));
  const diagnosis = await client.get<DiagnosisView>(sessionPath(id, "/diagnosis"));
  const { condition, text, step, model, lastInput, repairable } = diagnosis;
  say(`${id}: ${condition}\n${text}`);
  say(step !== undefined && `Step:       ${step}`);
  say(model && `Model:      ${model}`);
  say(lastInput && `Last input: event ${lastInput.seq}\n${lastInput.text.replace(/^/gm, "    ")}`);

  const probe = options.probe
    ? await client.post<ProbeView>(withQuery(sessionPath(id, "/probe"), MODEL_WAIT))
    : undefined;
  say(probe && `\nProbe: ${probe.verdict}\n${probe.freshFailure ?? probe.sessionFailure ?? ""}`.trimEnd());

  if (options.repair) {
    await client.post(sessionPath(id, "/repair"));
    say("\nRepaired: it goes on from a fresh window. No event was deleted.");
  } else if (repairable) {
    say(
      `\n--probe tests whether its history is the cause. --repair has it go on from a fresh window${condition === "failing" ? ", without its last input" : ""}.`,
    );
    say(`\`farhand session fork ${id} --step N\` goes on from an earlier step instead. Neither deletes anything.`);
  }
  if (options.json) console.log(JSON.stringify({ ...diagnosis, probe, repaired: options.repair === true }));
  if (!options.repair && (condition === "failing" || condition === "damaged")) process.exitCode = 1;
}
