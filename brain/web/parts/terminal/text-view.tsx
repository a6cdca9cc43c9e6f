/** A job's output as text that can be selected, searched and read aloud. xterm.js works out what a terminal would show. */
import { type IBufferCell, Terminal } from "@xterm/xterm";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { JobView } from "../../../../common/api/views.ts";
import { Failure } from "../basics.tsx";
import { readOutput } from "./output.ts";

const SIZE = { cols: 200, rows: 50, scrollback: 2000 };
const DRAW_MS = 100;
const AT_END_PX = 8;

type Run = { look: string; text: string };

export function TextView({ job }: { job: JobView }) {
  const [newest, setNewest] = useState<Run[]>();
  /** The output as it was when the owner scrolled back. It is frozen, because new lines would push old ones out. */
  const [held, hold] = useState<Run[]>();
  const [warning, warn] = useState<string>();
  const box = useRef<HTMLPreElement>(null);
  useEffect(() => {
    const screen = new Terminal({ ...SIZE, convertEol: true, logLevel: "off" });
    const closed = new AbortController();
    let drawing: number | undefined;
    function draw() {
      if (drawing !== undefined) return;
      drawing = window.setTimeout(() => {
        drawing = undefined;
        if (!closed.signal.aborted) setNewest(runsOf(screen));
      }, DRAW_MS);
    }
    const write = (data: Uint8Array | string) => new Promise<void>((written) => screen.write(data, written)).then(draw);
    void readOutput(job, { write, warn, signal: closed.signal });
    return () => closed.abort();
  }, [job.id]);

  const runs = held ?? newest;
  useLayoutEffect(() => {
    if (!held) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [runs, held]);
  const isAtEnd = (pre: HTMLElement) => pre.scrollHeight - pre.scrollTop - pre.clientHeight < AT_END_PX;
  const nothing = job.endedAt ? (runs ? "It printed nothing." : "Loading…") : "Nothing yet.";
  return (
    <>
      <div class="output-box">
        <pre
          class="terminal"
          ref={box}
          // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it
          tabIndex={0}
          onScroll={({ currentTarget }) => hold(isAtEnd(currentTarget) ? undefined : runs)}
        >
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
            : !warning && nothing}
        </pre>
        {held && held !== newest && (
          <button type="button" class="to-end" onClick={() => hold(undefined)}>
            Show new output
          </button>
        )}
      </div>
      <Failure text={warning} />
    </>
  );
}

/**
 * A cell's CSS classes. Only the 16 named text colours are kept, and no backgrounds, so that all text stays legible.
 */
function lookOf(cell: IBufferCell): string {
  const colour = cell.isFgPalette() && cell.getFgColor() < 16 ? `c${cell.getFgColor() % 8}` : "";
  return `${colour}${cell.isBold() ? " bold" : ""}`;
}

/** Splits the screen into runs of equally styled text. Wrapped lines are rejoined, so the page can wrap them itself. */
function runsOf({ buffer: { active } }: Terminal): Run[] {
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
