import { runCommandLine } from "../../common/command-line.ts";
import { run } from "./run.ts";

const [, flag, value = ""] = process.argv.slice(2);

void runCommandLine("farhand-daemon", () => run(flag ? { [flag.slice("--".length)]: value } : {}));
