import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { PROGRAMS, until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { done, gate, plainRouter, start } from "../support/scripts.ts";
import { calls, startWorld } from "../support/test-world.ts";

const STORY = `Once "upon" a 时间,\n${"and then ".repeat(30)}the end.`;

test.each(["openai", "anthropic"])("`chat` shows a reply while the model writes it (%s)", async (api) => {
  const rest = gate();
  const reply = api === "openai" ? calls(["reply", { text: STORY }]) : { text: STORY };
  const world = await startWorld({
    api,
    script: ({ news }) => (news.includes("story") ? { ...reply, halfway: rest.opened } : { text: "" }),
  });
  const chat = world.start(["chat"], { input: "a story\n" });
  await until(() => chat.stdout.includes('Once "upon" a 时间,\nand then'));
  expect(await world.replies()).toEqual([]);
  rest.open();
  expect(await chat.finished).toEqual({ code: 0, stdout: `\n${STORY}\n\n`, stderr: "" });
});

test.skipIf(!has("tmux") || !has("bubblewrap"))(
  "at a terminal, a task is approved on its own machine, reviewed and accepted without leaving `chat`",
  async () => {
    const rest = gate();
    const world = await startWorld({
      script(request) {
        const { role, turn, news } = request;
        if (role === "worker")
          return turn === 0
            ? start("echo fresh > new.txt", { profile: "full" })
            : news.includes("exited")
              ? done()
              : { text: "" };
        return news.includes("a story")
          ? { text: STORY, halfway: rest.opened }
          : plainRouter(request, { folder: "shop" });
      },
    });
    const laptop = await world.addMachine();
    const init =
      "git init -q shop; git -C shop -c user.name=O -c user.email=o@example.invalid commit -qm 1 --allow-empty";
    execFileSync("sh", ["-ec", init], { cwd: laptop.workspace, env: laptop.env });
    const env = { ...world.server.env, FARHAND_HOME: laptop.home, LC_ALL: "C.UTF-8" };
    const tmux = (...args) =>
      execFileSync("tmux", ["-S", `${world.server.root}/tmux`, "-f", "/dev/null", ...args], { env, encoding: "utf8" });
    tmux("new-session", "-d", "-x", "100", "-y", "30", process.execPath, PROGRAMS.farhand, "chat");
    onTestFinished(() => void tmux("kill-server"));
    const screen = () => tmux("capture-pane", "-p", "-J", "-S", "-");
    const shows = (text) => expect.poll(screen).toMatch(text);
    const type = (line) => tmux("send-keys", line, "Enter");

    await shows("/help");
    type("a story");
    await shows("Once");
    tmux("send-keys", "/he");
    await shows("> /he");
    rest.open();
    await shows("the end.");
    type("lp");
    await shows("/accept [ID]");
    expect(screen().match(/Once/g)).toHaveLength(1);

    type("add a file");
    await shows("needs your approval");
    // Away from the machine, the same command is refused.
    expect(await world.farhand("approve")).toMatchObject({ code: 1, stderr: expect.stringContaining("someone at it") });
    type("/approve");
    await shows("Approved.");
    await until(async () => (await world.tasks())[0].changes?.review === "pending");
    type("/tasks");
    await shows("done, to review");
    type('/diff "no such"');
    await shows('There is no task "no such"');
    type("/diff");
    await shows("+fresh");
    type("/accept");
    await until(async () => (await world.tasks())[0].changes.review === "accepted");
    expect(readFileSync(join(laptop.workspace, "shop/new.txt"), "utf8")).toBe("fresh\n");
    type("/stop");
    await shows("No task is open");
  },
);
