/** Sends alerts directly to the owner. This is the only way that needs neither the brain nor the database. */
import { spawn } from "node:child_process";
import { once } from "node:events";

const TIMEOUT_MS = 10_000;

export interface Alert {
  id: string;
  kind: string;
  text: string;
}

/** Rejects unless the alert was accepted. */
export type SendAlert = (alert: Alert) => Promise<void>;

export const webhookAlert =
  (url: string): SendAlert =>
  async ({ id, kind, text }) => {
    // Chat services treat < and @ as markup, and the text may quote a Worker.
    const body = JSON.stringify({
      text: `Farhand: ${text.replaceAll("<", "‹").replaceAll("@", "@\u200b")}`,
      incident: id,
      kind,
    });
    const headers = { "content-type": "application/json", "idempotency-key": id };
    // The URL is a secret and fetch's error may quote it, so that error is dropped.
    const response = await fetch(url, { method: "POST", body, headers, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(
      () => undefined,
    );
    await response?.body?.cancel();
    if (!response?.ok)
      throw new Error(response ? `The webhook answered ${response.status}.` : "The webhook can't be reached.");
  };

export const commandAlert =
  (line: string): SendAlert =>
  async ({ id, kind, text }) => {
    const env = { ...process.env, ALERT_TEXT: text.replaceAll("\0", ""), ALERT_ID: id, ALERT_KIND: kind };
    const child = spawn(line, {
      shell: true,
      env,
      stdio: ["pipe", "ignore", "inherit"],
      timeout: TIMEOUT_MS,
      killSignal: "SIGKILL",
    });
    // A command needn't read its input.
    child.stdin.on("error", () => {}).end(`${text}\n`);
    const [code, signal] = await once(child, "exit");
    if (code !== 0) throw new Error(`The command ended with ${code ?? signal}.`);
  };
