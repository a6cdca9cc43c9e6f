/** An open job: its output, its input if it takes any, and its actions. This code loads when a job is first opened. */
import { useEffect, useState } from "preact/hooks";
import type { JobView } from "../../../common/api/views.ts";
import { post } from "../data/api.ts";
import { Action } from "./actions.tsx";
import { Failure } from "./basics.tsx";
import { LineField } from "./terminal/line-field.tsx";
import { ScreenView } from "./terminal/screen-view.tsx";
import { TextView } from "./terminal/text-view.tsx";
import { type Holdup, Typist } from "./terminal/typist.ts";

export function Terminal({ job, takesFocus }: { job: JobView; takesFocus: boolean }) {
  const [holdup, setHoldup] = useState<Holdup>();
  const [wantsField, setWantsField] = useState(false);
  const [wantsText, setWantsText] = useState(false);
  const [typist] = useState(
    () =>
      new Typist(job, (now) => {
        setHoldup(now);
        if (now?.kind === "approval") setWantsField(true);
      }),
  );
  useEffect(() => () => typist.leave(), []);
  const isRunning = job.state === "running";
  // A terminal that is on screen stays there when its job ends.
  const [hasScreen, setHasScreen] = useState(false);
  const isTerminal = isRunning && job.input === "terminal";
  if (isTerminal && !hasScreen) setHasScreen(true);
  const showsScreen = (isTerminal || hasScreen) && !wantsText;
  const path = `/jobs/${job.id}`;
  const input = (
    <>
      {holdup?.kind === "failed" && !job.endedAt && <Failure text={holdup.text} />}
      {holdup && holdup.kind !== "failed" && (
        <p class="muted" role="status">
          {holdup.text}
        </p>
      )}
      {isRunning && job.input && (!showsScreen || wantsField) && <LineField typist={typist} isTerminal={isTerminal} />}
    </>
  );
  return (
    <>
      {showsScreen ? (
        <ScreenView job={job} typist={typist} takesFocus={takesFocus} showField={() => setWantsField(true)}>
          {input}
        </ScreenView>
      ) : (
        <>
          <TextView job={job} />
          {input}
        </>
      )}
      <div class="row">
        {!job.endedAt && (
          <Action kind="danger" act={() => post(`${path}/stop`)}>
            Stop job
          </Action>
        )}
        {hasScreen && (
          <button type="button" onClick={() => setWantsText(!wantsText)}>
            {wantsText ? "Show as a terminal" : "Show as text"}
          </button>
        )}
        {job.outputBytes > 0 && (
          <a href={`/v1${path}/output`} download={`${job.id}.txt`}>
            Download the output
          </a>
        )}
      </div>
    </>
  );
}
