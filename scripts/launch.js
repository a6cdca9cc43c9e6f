// The entry point of `npm start`, `npm test` and the like. It runs before any package is installed. It must also run on
// a Node that is too old for the other scripts, so it uses plain syntax and imports them late.
import { readFileSync } from "node:fs";

const { engines } = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8"));
const oldest = engines.node.replace(">=", "");

if (process.versions.node.localeCompare(oldest, "en", { numeric: true }) < 0) {
  console.error(`Farhand needs Node ${oldest} or later, and this is ${process.versions.node} (${process.execPath}).`);
  console.error("Install a newer one from https://nodejs.org and try again.");
  process.exit(1);
}

void import("./commands.js").then(({ launch }) => launch(process.argv[2], process.argv.slice(3)));
