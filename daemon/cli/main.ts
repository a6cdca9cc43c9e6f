#!/usr/bin/env node
/** `run` lasts for months, so it has its own bundle, without the other commands' code or the argument parser. */
import { setFlagsFromString } from "node:v8";

const [command, flag, , ...more] = process.argv.slice(2);

if (command === "run" && (flag === undefined || (["--brain", "--service"].includes(flag) && more.length === 0))) {
  // The daemon mostly waits, and V8's compilers and a larger young generation would add megabytes. These flags must be
  // set before its code loads.
  setFlagsFromString("--no-opt --no-sparkplug --semi-space-growth-factor=1");
  void import("./run-alone.ts");
} else {
  void import("./commands.ts");
}
