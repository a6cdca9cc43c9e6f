#!/usr/bin/env node
/** The daemon runs for months, so it has a bundle of its own that holds no other command's code, nor their parser's. */
import { setFlagsFromString } from "node:v8";

const [command, flag, , ...more] = process.argv.slice(2);

if (command === "run" && (flag === undefined || (["--brain", "--service"].includes(flag) && more.length === 0))) {
  // It mostly waits, and V8's compilers and a larger nursery would add megabytes. They must be off before its code loads.
  setFlagsFromString("--no-opt --no-sparkplug --semi-space-growth-factor=1");
  void import("./run-alone.ts");
} else {
  void import("./commands.ts");
}
