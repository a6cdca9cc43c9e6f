import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { PROGRAMS } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { startWorld } from "../support/test-world.ts";

test.skipIf(!has("tmux"))(
  "a shell in tmux follows resizes, outlives cuts and a detach, and gets each key once",
  async () => {
    const world = await startWorld();
    const laptop = await world.addMachine();
    const options = { env: world.server.env, encoding: "utf8" } as const;
    const tmux = (...args) =>
      execFileSync("tmux", ["-S", `${world.server.root}/tmux`, "-f", "/dev/null", ...args], options);
    tmux("new-session", "-d", "-x", "100", "-y", "30", "bash --norc");
    onTestFinished(() => void tmux("kill-server"));
    const type = (line) => tmux("send-keys", line, "Enter");
    const shows = (text) => expect.poll(() => tmux("capture-pane", "-p", "-J", "-S", "-")).toMatch(text);
    const farhand = `${process.execPath} ${PROGRAMS.farhand}`;

    type(`${farhand} shell laptop`);
    await shows(/Attached to job_/);
    type("kept=yes; stty size");
    await shows(/^30 100 *$/m);
    tmux("resize-window", "-x", "70", "-y", "20");
    type('until [ "$(stty size)" = "20 70" ]; do sleep 0.05; done; echo resized-$((1 + 1)); sleep 600');
    await shows(/resized-2/);
    tmux("send-keys", "C-c");
    await shows(/\^C/);

    await world.killBrain();
    type("echo brain >> keys");
    await world.startBrain();
    await laptop.killDaemon();
    type("echo daemon >> keys; echo back-$kept");
    await laptop.startDaemon();
    await shows(/back-yes/);
    expect(readFileSync(`${laptop.workspace}/keys`, "utf8")).toBe("brain\ndaemon\n");

    tmux("send-keys", "C-]");
    await shows(/Detached/);
    const [job, ...others] = await world.jobs();
    expect([job.state, others]).toEqual(["running", []]);
    type(`${farhand} job attach ${job.id}; echo code-$?`);
    await shows(/Detached[\s\S]*Attached[\s\S]*back-yes/);
    type("echo still-$kept; exit 7");
    await shows(/still-yes[\s\S]*code-7/);
  },
);
