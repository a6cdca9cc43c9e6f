/** A job's output as a terminal would show it. xterm.js keeps the screen, and this draws it as text that can be selected and read aloud. */
import { type IBufferCell, Terminal as Screen } from "@xterm/xterm";
import { useEffect, useState } from "preact/hooks";
import type { JobView, OutputLine } from "../../../common/api/views.ts";
import { ApiError, messageOf, post, request } from "../data/api.ts";
import { Action, Composer } from "./actions.tsx";
import { Code, Failure } from "./basics.tsx";

const SIZE = { cols: 200, rows: 50, scrollback: 2000 };
const SHOWN_BYTES = 256 * 1024;
const DRAW_MS = 100;
const RETRY_MS = 1000;
/** A browser opens only six connections to a server, and each live terminal holds one. */
const MAX_LIVE = 3;
let live = 0;

const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));

type Run = { look: string; text: string };

export function Terminal({ job }: { job: JobView }) {
  const [{ runs, error }, setState] = useState<{ runs?: Run[]; error?: string }>({});
  const [from] = useState(Math.max(0, job.outputBytes - SHOWN_BYTES));
  useEffect(() => {
    const screen = new Screen({ ...SIZE, convertEol: true, allowProposedApi: true, logLevel: "off" });
    const closed = new AbortController();
    let drawing: number | undefined;
    function draw() {
      if (drawing !== undefined) return;
      drawing = window.setTimeout(() => {
        drawing = undefined;
        if (!closed.signal.aborted) setState({ runs: runsOf(screen) });
      }, DRAW_MS);
    }
    const write = (data: Uint8Array | string) => new Promise<void>((written) => screen.write(data, written)).then(draw);
    async function watch() {
      while (live >= MAX_LIVE && !closed.signal.aborted) {
        setState({ error: `${MAX_LIVE} terminals are live already. Close one to see this.` });
        await pause();
      }
      live++;
      await follow(job.id, from, write, closed.signal).finally(() => live--);
    }
    watch().catch((failure) => setState({ error: messageOf(failure) }));
    return () => closed.abort();
  }, [job.id, from]);

  const path = `/jobs/${job.id}`;
  async function type(text: string) {
    const { state, reason } = await post<JobView>(`${path}/input?wait=5`, { text });
    if (state !== "exited") throw new Error(reason ?? `The input is ${state.replace("_", " ")}.`);
  }
  const nothing = job.endedAt ? (runs ? "It printed nothing." : "Loading…") : "Nothing yet.";
  return (
    <>
      <Code kind="terminal">
        <span>
          {runs?.length
            ? runs.map(({ look, text }, index) =>
                look ? (
                  <span key={index} class={look}>
                    {text}
                  </span>
                ) : (
                  text
                ),
              )
            : !error && nothing}
        </span>
      </Code>
      <Failure text={error} />
      <div class="row">
        {!job.endedAt && (
          <Action kind="danger" act={() => post(`${path}/stop`)}>
            Stop job
          </Action>
        )}
        {job.outputBytes > 0 && (
          <a href={`/v1${path}/output`} download={`${job.id}.txt`}>
            Download the output
          </a>
        )}
      </div>
      {job.state === "running" && (
        <Composer label="Type a line into it" verb="Enter" send={(line) => type(`${line}\n`)} />
      )}
    </>
  );
}

/** Resumes by offset, so nothing is missed or repeated when the brain restarts. */
async function follow(
  id: string,
  from: number,
  write: (data: Uint8Array | string) => Promise<void>,
  signal: AbortSignal,
) {
  let offset = from;
  while (!signal.aborted) {
    try {
      const { body } = await request(`/jobs/${id}/output?follow=true&format=ndjson&offset=${offset}`, { signal });
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      await write("");
      let rest = "";
      for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
        const lines = (rest + chunk.value).split("\n");
        rest = lines.pop() ?? "";
        for (const piece of lines.map((line): OutputLine => JSON.parse(line))) {
          const data = Uint8Array.from(atob(piece.data), (character) => character.charCodeAt(0));
          if (piece.offset > offset) await write(`\n[${piece.offset - offset} bytes dropped]\n`);
          offset = piece.offset + data.length;
          await write(data);
        }
      }
      return;
    } catch (error) {
      if (error instanceof ApiError && error.status) throw error;
      await pause();
    }
  }
}

/** Only the sixteen named colours are kept, and none behind the text, so all of it stays legible. */
function lookOf(cell: IBufferCell): string {
  const colour = cell.isFgPalette() && cell.getFgColor() < 16 ? `c${cell.getFgColor() % 8}` : "";
  return `${colour}${cell.isBold() ? " bold" : ""}`;
}

/** Lines that the screen has wrapped are joined again, for the page to wrap at its own width. */
function runsOf({ buffer: { active } }: Screen): Run[] {
  const runs: Run[] = [];
  function add(look: string, text: string) {
    const last = runs.at(-1);
    if (last && (last.look === look || !text.trim())) last.text += text;
    else runs.push({ look, text });
  }
  const cell = active.getNullCell();
  for (let y = 0; y < active.length; y++) {
    const line = active.getLine(y);
    if (y > 0 && !line?.isWrapped) add("", "\n");
    let blanks = "";
    for (let x = 0; line && x < line.length; x++) {
      line.getCell(x, cell);
      if (cell.getChars()) add(lookOf(cell), blanks + cell.getChars());
      blanks = cell.getChars() ? "" : blanks + " ".repeat(cell.getWidth());
    }
  }
  const last = runs.at(-1);
  if (last) last.text = last.text.trimEnd();
  return runs.filter(({ text }) => text);
}
