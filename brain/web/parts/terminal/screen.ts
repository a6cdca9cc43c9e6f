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

  // Just viewing a Worker's job must not resize it. The size is sent only once the owner has focused the terminal.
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

  // A terminal replies to some output, such as a request for the cursor's position. A program would mistake a late or
  // duplicate reply for typed text. So only the focused terminal replies, and only to live output.
  let dropsAnswers = false;
  const hasFocus = () => document.hasFocus() && document.activeElement === terminal.textarea;
  const write = (data: Uint8Array | string, isLive: boolean) =>
    new Promise<void>((written) => {
      // A write made in another write's callback is parsed immediately after it, so no key press can come between them.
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
    // Tab goes to the job, so keyboard users need another way to leave the terminal. Ctrl-] matches `farhand shell`.
    const leaves = event.ctrlKey && event.key === "]";
    if (leaves) leave();
    const copies = event.ctrlKey && event.key === "c" && terminal.hasSelection();
    // Clear the selection after copying, so that a second Ctrl-C interrupts the job.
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
