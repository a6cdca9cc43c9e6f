/**
 * The thread that runs one program in QuickJS. It is a bundle of its own. What the program does depends only on its
 * source and its inputs, so that a replay does the same.
 */
import { createHash } from "node:crypto";
import { parentPort, workerData } from "node:worker_threads";
import variant from "@jitl/quickjs-singlefile-mjs-release-sync";
import { newQuickJSWASMModuleFromVariant, newVariant, type QuickJSHandle } from "quickjs-emscripten-core";
import { transform } from "sucrase";
import * as limits from "../limits.ts";
import type { Call, Ending, Input, Progress, Source } from "./messages.ts";
import { PRELUDE } from "./prelude.ts";

/** TypeScript has types for WebAssembly only in its browser libraries. */
declare const WebAssembly: { Memory: new (pages: { initial: number; maximum: number }) => { grow(): number } };

const WASM_PAGE_BYTES = 65_536;
const STACK_BYTES = 1024 * 1024;
const MAX_NAME_LENGTH = 200;

const source: Source = workerData;
const hash = createHash("sha256");
const queued: Call[] = [];
const timers = new Map<number, { dueAt: number; everyMs: number | undefined }>();
const counts = { asked: 0, open: 0, timers: 0, exchanged: 0 };
let toMake: Call[] = [];
let printed = "";
let hasStarted = false;
let busySince = 0;

// QuickJS asks this thread for the time and its zone, and seeds Math.random with the time at which it starts.
let clock = source.seed;
Date.now = () => clock;
Date.prototype.getTimezoneOffset = () => 0;

function answer(more: Pick<Progress, "calls" | "wakeAt" | "ending">): void {
  const progress: Progress = { digest: hash.copy().digest("base64"), busyMs: performance.now() - busySince, ...more };
  parentPort?.postMessage(progress);
}

/** Ends the thread at once, so that the program can't catch the ending as an error. */
function end(ending: Ending): never {
  answer({ calls: [], ending: { ...ending, printed, asked: counts.asked } });
  process.exit();
}

const fail = (text: string) => end({ text, isError: true });

function exchange(json: string): void {
  counts.exchanged += json.length;
  if (counts.exchanged > limits.MAX_EXCHANGED_LENGTH)
    fail(`Its calls' arguments and results came to over ${limits.MAX_EXCHANGED_LENGTH / 2 ** 20} MiB.`);
}

// QuickJS's own memory limit doesn't hold in WebAssembly. Pages that are never touched take no memory.
const pages = limits.MAX_MEMORY_BYTES / WASM_PAGE_BYTES;
const wasmMemory = new WebAssembly.Memory({ initial: pages, maximum: pages });
wasmMemory.grow = () => fail(`It ran out of memory. A program has ${limits.MAX_MEMORY_BYTES / 2 ** 20} MiB.`);

const quickJs = await newQuickJSWASMModuleFromVariant(newVariant(variant, { wasmMemory }));
const vm = quickJs.newContext();
vm.runtime.setMaxStackSize(STACK_BYTES);

/** Strings are passed as JSON, which preserves a NUL or half of a surrogate pair. */
const textOf = (json: QuickJSHandle) => String(JSON.parse(vm.getString(json)));

const HOST: Record<string, (first: QuickJSHandle, second: QuickJSHandle) => number | undefined> = {
  call(name, given) {
    if (counts.asked === limits.MAX_CALLS) fail(`It asked for more than ${limits.MAX_CALLS} calls.`);
    const args = vm.getString(given);
    if (args.length > limits.MAX_ARGUMENTS_LENGTH)
      fail(`A call's arguments came to over ${limits.MAX_ARGUMENTS_LENGTH / 2 ** 20} MiB.`);
    exchange(args);
    queued.push({ number: ++counts.asked, name: vm.getString(name).slice(0, MAX_NAME_LENGTH), args });
    return counts.asked;
  },
  setTimer(delay, repeats) {
    const ms = Math.max(1, Math.ceil(vm.getNumber(delay)) || 0);
    if (ms > limits.MAX_TIMER_MS) fail(`A timer may last at most ${limits.MAX_TIMER_MS / 3_600_000} hours.`);
    countTimer();
    timers.set(counts.timers, { dueAt: clock + ms, everyMs: vm.getNumber(repeats) ? ms : undefined });
    return counts.timers;
  },
  clearTimer: (id) => void timers.delete(vm.getNumber(id)),
  print(json) {
    printed += `${textOf(json)}\n`;
    if (printed.length > limits.MAX_PRINTED_LENGTH) printed = `…${printed.slice(-limits.MAX_PRINTED_LENGTH)}`;
    return undefined;
  },
  end(json, isError) {
    const text = textOf(json);
    const cut = `\n[Cut after ${limits.MAX_RESULT_LENGTH} of its ${text.length} characters. Return less.]`;
    const isLong = text.length > limits.MAX_RESULT_LENGTH;
    return end({
      text: isLong ? text.slice(0, limits.MAX_RESULT_LENGTH) + cut : text,
      isError: vm.getNumber(isError) === 1,
    });
  },
};

function countTimer(): void {
  if (++counts.timers > limits.MAX_TIMERS) fail(`It set more than ${limits.MAX_TIMERS} timers.`);
}

const host = vm.newObject();
for (const [name, work] of Object.entries(HOST)) {
  const bridge = vm.newFunction(name, (first = vm.undefined, second = vm.undefined) => {
    const id = work(first, second);
    return id === undefined ? undefined : vm.newNumber(id);
  });
  vm.setProp(host, name, bridge);
}
const guest = vm.callFunction(vm.evalCode(PRELUDE, "prelude").unwrap(), vm.undefined, host).unwrap();

/** Calls into the prelude, and runs the program until it can only wait. */
function enter(method: "start" | "settle" | "fire", argument: QuickJSHandle): void {
  vm.callMethod(guest, method, [argument]).unwrap().dispose();
  argument.dispose();
  vm.runtime.executePendingJobs().unwrap();
  while (counts.open < limits.MAX_OPEN_CALLS) {
    const call = queued.shift();
    if (!call) return;
    counts.open++;
    hash.update(`${call.name} ${call.args}\n`);
    toMake.push(call);
  }
}

function start(): void {
  hasStarted = true;
  // The program's first line stays the first, so that errors give its own line numbers.
  const { code } = transform(`(async () => {${source.code}\n})`, {
    transforms: ["typescript"],
    disableESTransforms: true,
  });
  const main = vm.evalCode(code, "program");
  if (main.error) {
    const { name, message, lineNumber } = vm.dump(main.error);
    fail(`${lineNumber ? `Line ${lineNumber}: ` : ""}${name}: ${message}`);
  } else enter("start", main.value);
}

/** Timers that were due by an input's time fire before it, so a race has the same winner in every replay. */
function take(json: string): void {
  const input: Input = JSON.parse(json);
  clock = hasStarted ? Math.max(clock, input.at) : input.at;
  if (!hasStarted) start();
  const due = [...timers].filter(([, { dueAt }]) => dueAt <= clock).sort(([, a], [, b]) => a.dueAt - b.dueAt);
  for (const [id, timer] of due) {
    // An earlier one may have cleared it.
    if (!timers.has(id)) continue;
    if (timer.everyMs === undefined) timers.delete(id);
    else {
      countTimer();
      timer.dueAt = clock + timer.everyMs;
    }
    enter("fire", vm.newNumber(id));
  }
  if (input.call === undefined) return;
  exchange(json);
  counts.open--;
  enter("settle", vm.newString(json));
}

parentPort?.on("message", (inputs: string[]) => {
  busySince = performance.now();
  toMake = [];
  try {
    for (const input of inputs) take(input);
  } catch (error) {
    // A syntax error, or a stack that has overflowed outside QuickJS's own check.
    fail(String(error).replace(/^(.*) \((\d+):\d+\)$/, "Line $2: $1"));
  }
  if (counts.open === 0 && timers.size === 0) fail("It waits for a promise that nothing can settle.");
  const wakeAt = timers.size > 0 ? Math.min(...[...timers.values()].map(({ dueAt }) => dueAt)) : undefined;
  answer({ calls: toMake, wakeAt });
});
parentPort?.postMessage("ready");
