/** An xterm.js terminal that is connected to a job. */
import "./adopted-style.ts";
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import type { JobView } from "../../../../common/api/views.ts";
import { readOutput } from "./output.ts";
import type { Typist } from "./typist.ts";

const SCROLLBACK_LINES = 10_000;
const RESIZE_MS = 100;
const ESC = "\x1b";

export interface ScreenOptions {
  job: JobView;
  typist: Typist;
  /** Applies the on-screen Ctrl key. */
  modify(keys: string): string;
  /** Gives the focus to the control after the terminal. */
  leave(): void;
  warn(text: string | undefined): void;
  signal: AbortSignal;
}

export function openScreen(box: HTMLElement, { job, typist, modify, leave, warn, signal }: ScreenOptions): Terminal {
  const { color, backgroundColor, fontFamily, fontSize } = getComputedStyle(box);
  const terminal = new Terminal({
    fontFamily,
    fontSize: Number.parseFloat(fontSize),
    theme: { foreground: color, background: backgroundColor },
    minimumContrastRatio: 4.5,
    scrollback: SCROLLBACK_LINES,
    logLevel: "off",
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.open(box);
  fit.fit();

  // Only looking at a Worker's job must change nothing in it. The owner takes part by focusing the terminal.
  let takesPart = job.scope === "direct";
  const sendSize = () => takesPart && !terminal.options.disableStdin && typist.resize(terminal.cols, terminal.rows);
  sendSize();
  terminal.onResize(sendSize);
  // Another window may have set its own size meanwhile.
  terminal.textarea?.addEventListener("focus", () => {
    takesPart = true;
    sendSize();
  });
  let fitting: number | undefined;
  const sizeWatch = new ResizeObserver(() => {
    clearTimeout(fitting);
    fitting = window.setTimeout(() => fit.fit(), RESIZE_MS);
  });
  sizeWatch.observe(box);

  // A terminal answers some output, such as a request for the cursor's position. A program would take a late or
  // second answer for typed text, so only the focused terminal answers, and only live output.
  let dropsAnswers = false;
  const hasFocus = () => document.hasFocus() && document.activeElement === terminal.textarea;
  const write = (data: Uint8Array | string, isLive: boolean) =>
    new Promise<void>((written) => {
      // A write that is made in another's callback is parsed straight after it, so no key comes in between.
      terminal.write("", () => {
        dropsAnswers = !isLive || !hasFocus();
        terminal.write(data, () => {
          dropsAnswers = false;
          written();
        });
      });
    });
  terminal.onData((keys) => (dropsAnswers && keys.startsWith(ESC)) || typist.type(modify(keys)));
  terminal.onBinary((report) => typist.type(Uint8Array.from(report, (byte) => byte.charCodeAt(0))));

  terminal.attachCustomKeyEventHandler((event) => {
    // Tab belongs to the job, so the keyboard needs another way out. This is the one that `farhand shell` has.
    const leaves = event.ctrlKey && event.key === "]";
    if (leaves) leave();
    const copies = event.ctrlKey && event.key === "c" && terminal.hasSelection();
    // The selection goes once it is copied, so that a second Ctrl-C interrupts.
    if (copies) setTimeout(() => terminal.clearSelection());
    return !leaves && !copies;
  });
  scrollByTouch(box, terminal, signal);
  void readOutput(job, { write, warn, signal });
  signal.addEventListener("abort", () => {
    sizeWatch.disconnect();
    clearTimeout(fitting);
    terminal.dispose();
  });
  return terminal;
}

/** xterm.js 6 has no touch scrolling. Past either end, and in a full-screen program, the page scrolls instead. */
function scrollByTouch(box: HTMLElement, terminal: Terminal, signal: AbortSignal): void {
  let lastY = 0;
  function move(event: TouchEvent) {
    const lineHeight = box.clientHeight / terminal.rows;
    const distance = lastY - (event.touches[0]?.clientY ?? lastY);
    const { viewportY, baseY } = terminal.buffer.active;
    if (event.touches.length > 1 || (distance < 0 ? viewportY === 0 : viewportY === baseY)) return;
    if (event.cancelable) event.preventDefault();
    const lines = Math.trunc(distance / lineHeight);
    lastY -= lines * lineHeight;
    terminal.scrollLines(lines);
  }
  function start({ touches }: TouchEvent) {
    lastY = touches[0]?.clientY ?? 0;
  }
  box.addEventListener("touchstart", start, { passive: true, signal });
  box.addEventListener("touchmove", move, { passive: false, signal });
}
