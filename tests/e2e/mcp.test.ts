import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, onTestFinished, test } from "vitest";
import { gatedCommand } from "../support/gated-job.ts";
import { PROGRAMS } from "../support/programs.ts";
import { done, workerSays } from "../support/scripts.ts";
import { startWorld } from "../support/test-world.ts";

test("the MCP project's own client asks, lists tasks and runs jobs through `farhand mcp`", async () => {
  const world = await startWorld({ script: workerSays(done("Polished.")) });
  const laptop = await world.addMachine();
  const client = new Client({ name: "test", version: "1" });
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args: [PROGRAMS.farhand, "mcp"], env: world.server.env }),
  );
  onTestFinished(() => client.close());
  const call = async (name, args = {}) =>
    JSON.parse((await client.callTool({ name, arguments: args })).content[0].text);

  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual([
    "ask",
    "messages",
    "tasks",
    "machines",
    "run",
    "job",
  ]);
  expect(await call("ask", { text: "polish" })).toMatchObject({
    state: "settled",
    replies: ["On it.", "It is done: Polished."],
  });
  expect([await call("tasks"), await call("machines"), (await call("messages")).length]).toMatchObject([
    [{ state: "done" }],
    [{ name: "laptop" }],
    3,
  ]);
  expect(await call("run", { machine: "laptop", command: "seq 100000; exit 3" })).toMatchObject({
    exitCode: 3,
    skippedBytes: 572_895,
    output: expect.stringMatching(/\n100000\n$/),
  });

  const slow = gatedCommand(laptop);
  const { id, state } = await call("run", { machine: "laptop", command: slow.line, wait: 0 });
  await slow.finish();
  expect([state, await call("job", { id })]).toMatchObject([
    expect.stringMatching(/queued|running/),
    { exitCode: 7, output: "before\nafter\n" },
  ]);

  const failure = (text) => ({ isError: true, content: [{ text: expect.stringContaining(text) }] });
  expect(await client.callTool({ name: "run", arguments: { machine: "nope", command: "true" } })).toMatchObject(
    failure('no machine named "nope"'),
  );
  await world.killBrain();
  expect(await client.callTool({ name: "tasks", arguments: {} })).toMatchObject(failure("Can't reach the brain"));
});
