import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { basename } from "node:path";

const KEPT_LOG_LENGTH = 2000;

/**
 * Serves a GGUF file with the `llama-server` on PATH until this process exits. The server takes its other options from
 * its own LLAMA_ARG_ variables. Gives the variables that point Farhand at it.
 */
export async function startLlamaServer(file) {
  if (!existsSync(file)) throw new Error(`There is no model at ${file}.`);
  const name = basename(file, ".gguf");
  const args = ["--model", file, "--alias", name, "--host", "127.0.0.1", "--port", "0", "--jinja"];
  const server = spawn("llama-server", args, { stdio: ["ignore", "ignore", "pipe"] });
  process.on("exit", () => server.kill("SIGKILL"));

  let log = "";
  const url = await new Promise((resolve, reject) => {
    server.on("error", () => reject(new Error("Can't run llama-server. Install llama.cpp, and put it on PATH.")));
    server.on("close", () => reject(new Error(`llama-server stopped:\n${log}`)));
    server.stderr.setEncoding("utf8").on("data", (text) => {
      log += text;
      const address = /listening on (http:\S+)\n/.exec(log)?.[1];
      if (address) resolve(address);
      log = log.slice(-KEPT_LOG_LENGTH);
    });
  });
  return {
    FARHAND_MODEL_API: "openai",
    FARHAND_MODEL_URL: `${url}/v1`,
    FARHAND_WORKER_MODEL: name,
    // A CPU can take minutes to read a prompt, and sends nothing meanwhile.
    FARHAND_MODEL_IDLE_SECONDS: "600",
  };
}
