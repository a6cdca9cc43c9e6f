import { runCommandLine } from "../../common/command-line.ts";
import { run } from "./run.ts";

const [, flag, address = ""] = process.argv.slice(2);

void runCommandLine("farhand-daemon", () => run(flag ? { brain: address } : {}));
