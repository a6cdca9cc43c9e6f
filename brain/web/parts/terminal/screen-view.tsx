/** A real terminal for a job that has one, with the keys that a phone's keyboard lacks. */
import type { Terminal } from "@xterm/xterm";
import { useEffect, useRef, useState } from "preact/hooks";
import type { JobView } from "../../../../common/api/views.ts";
import { Failure, type Parent } from "../basics.tsx";
import { openScreen } from "./screen.ts";
import type { Typist } from "./typist.ts";

const ARROWS = [
  ["Left", "←", "D"],
  ["Down", "↓", "B"],
  ["Up", "↑", "A"],
  ["Right", "→", "C"],
] as const;

/** What a key sends with Ctrl held. */
const withControl = (keys: string) =>
  /^[ @-_a-z]$/.test(keys) ? String.fromCharCode(keys.charCodeAt(0) & 0x1f) : keys;

/** The children stay in sight when the terminal fills the screen. */
interface Props extends Parent {
  job: JobView;
  typist: Typist;
  takesFocus: boolean;
  /** Shows a field to paste into, for browsers that deny access to the clipboard. */
  showField(): void;
}

export function ScreenView({ job, typist, takesFocus, showField, children }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const keys = useRef<HTMLFieldSetElement>(null);
  const terminal = useRef<Terminal | undefined>(undefined);
  const [warning, warn] = useState<string>();
  const [isControl, showControl] = useState(false);
  const control = useRef(false);
  function setControl(isOn: boolean) {
    control.current = isOn;
    showControl(isOn);
  }
  function modify(typed: string) {
    if (!control.current || typed.length > 1) return typed;
    setControl(false);
    return withControl(typed);
  }
  useEffect(() => {
    if (!box.current) return;
    const closed = new AbortController();
    const leave = () => keys.current?.querySelector("button")?.focus();
    terminal.current = openScreen(box.current, { job, typist, modify, leave, warn, signal: closed.signal });
    if (takesFocus) terminal.current.focus();
    return () => closed.abort();
  }, [job.id]);
  useEffect(() => {
    if (terminal.current) terminal.current.options.disableStdin = job.endedAt !== undefined;
  }, [job.endedAt]);

  const frame = useRef<HTMLDivElement>(null);
  const [isWhole, setWhole] = useState(false);
  useEffect(() => {
    if (!isWhole) return;
    // Safari lays a phone's keyboard over the page, which would hide the last lines and the keys.
    function fit() {
      frame.current?.style.setProperty("--seen-top", `${visualViewport?.offsetTop}px`);
      frame.current?.style.setProperty("--seen-height", `${visualViewport?.height}px`);
    }
    const over = new AbortController();
    for (const type of ["resize", "scroll"]) visualViewport?.addEventListener(type, fit, { signal: over.signal });
    fit();
    return () => over.abort();
  }, [isWhole]);
  function toggleWhole() {
    setWhole(!isWhole);
    terminal.current?.focus();
  }

  const press = (sent: string) => terminal.current?.input(sent);
  function pressArrow(letter: string) {
    const prefix = control.current ? "[1;5" : terminal.current?.modes.applicationCursorKeysMode ? "O" : "[";
    setControl(false);
    press(`\x1b${prefix}${letter}`);
  }
  function toggleControl() {
    setControl(!isControl);
    terminal.current?.focus();
  }
  async function paste() {
    const text = isSecureContext ? await navigator.clipboard.readText().catch(() => undefined) : undefined;
    if (text === undefined) showField();
    else terminal.current?.paste(text);
  }
  return (
    <div class={`screen-frame${isWhole && !job.endedAt ? " whole" : ""}`} ref={frame}>
      <div class="screen">
        <div ref={box} />
      </div>
      {!job.endedAt && (
        // A press must leave the focus in the terminal, or a phone would put its keyboard away.
        <fieldset class="keys" aria-label="Keys" ref={keys} onMouseDown={(event) => event.preventDefault()}>
          <button type="button" onClick={() => press("\x1b")}>
            Esc
          </button>
          <button type="button" onClick={() => press("\t")}>
            Tab
          </button>
          <button type="button" aria-pressed={isControl} onClick={toggleControl}>
            Ctrl
          </button>
          <button type="button" onClick={paste}>
            Paste
          </button>
          <button type="button" aria-label="Full screen" aria-pressed={isWhole} onClick={toggleWhole}>
            <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
              <path d="M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5" />
            </svg>
          </button>
          {ARROWS.map(([name, sign, letter]) => (
            <button key={name} type="button" aria-label={name} onClick={() => pressArrow(letter)}>
              {sign}
            </button>
          ))}
          <span class="muted">Ctrl-] leaves the terminal.</span>
        </fieldset>
      )}
      <Failure text={warning} />
      {children}
    </div>
  );
}
