import { expect, test } from "vitest";
import { beforeAnyCall, hasWrittenCall } from "../../../brain/loop/written-calls.ts";
import { routerRole } from "../../../brain/roles/router/router.ts";
import { workerRole } from "../../../brain/roles/worker/worker.ts";

const TOOLS = [routerRole({}), workerRole({}, { maxSteps: 1 })].flatMap(({ tools }) => tools.map(({ spec }) => spec));
const ARGS = '{"title": "Disk", "brief": "Run df {now}."}';
const CALL = `{"name": "delegate", "arguments": ${ARGS}}`;
const fenced = (code, language = "json") => `\`\`\`${language}\n${code}\n\`\`\``;

test.each([
  'Reply:\n<tool_reply>[{"name": "the_tool", "arguments": {"key": "value"}}]</tool_reply>',
  '<action>{"name": "shell", "arguments": {"line": "ls"}}</action>',
  "<tool_result>Done.</tool_result>",
  `delegate(${ARGS})`,
  `Sure, I'll do that. delegate(${ARGS}) Back soon.`,
  `functions.delegate(${ARGS})`,
  `\`delegate(${ARGS})\``,
  `delegate ${ARGS}`,
  '[delegate(title="Disk", brief="Run df.")]',
  fenced('print(default_api.start(command="ls"))', "python"),
  "start({ command: 'ls' })",
  'reply("Hello.")',
  "Let me look.\ntasks()",
  `I'll hand that over. ${CALL}`,
  `I'll hand that over:\n${fenced(CALL)}\nYou'll hear from me.`,
  `I'll hand that over:\n${ARGS}`,
  `I will fix the syntax error. ${CALL}`,
  `You can relax, I'll do it: delegate(${ARGS})`,
  'Let me read a.txt:\nread(path: "a.txt")',
  `{"arguments": ${ARGS}, "name": "delegate"}`,
  `{"tool_calls": [{"type": "function", "function": ${CALL}}]}`,
  `{"delegate": ${ARGS}}`,
  '{"tool": "start", "command": "ls"}',
  "{'name': 'start', 'parameters': {'command': 'ls'}}",
  '{"name": "write", "arguments": {"path": "a", "content": "never clos',
  '{"status": "done", "text": "All good."}',
  `Thought: it needs a machine.\nAction: delegate\nAction Input: ${ARGS}`,
  "<tool_response>\nNot run.\n</tool_response>",
  "<start><command>ls</command></start>",
  '<report status="done">Built.</report>',
  `[Calling tool delegate with ${ARGS}]`,
  `<|channel|>commentary to=functions.delegate<|message|>${ARGS}`,
  fenced(`<tool_call>${CALL}</tool_call>`, "xml"),
])("%j is a call written as text", (text) => {
  expect(hasWrittenCall(text, TOOLS)).toBe(true);
});

test.each([
  "I'll delegate (as you asked) and report: it starts at nine.",
  `I hand work over with \`delegate(${ARGS})\`, and then wait.`,
  `A call looks like this:\n${fenced(CALL)}`,
  `For example:\n${fenced(`delegate(${ARGS})`, "js")}`,
  `Your package.json:\n${fenced('{"name": "shop", "scripts": {"start": "node ."}}')}`,
  '{"name": "get_weather", "arguments": {"city": "Oslo"}}',
  '{"name": "report", "version": "1.0.0"}',
  '{"title": "Dune", "author": "Herbert"}',
  `The answer was:\n${fenced('{"text": "hello"}')}`,
  `Here is the fix:\n${fenced('const page = await read({ path: "a" });\nshow(page);', "js")}`,
  fenced("def read(path='a'):\n    return open(path).read()", "python"),
  'Call file.write(content="x"), and then server.start({ port: 80 }).',
  "I changed read(path: string) to take a Buffer.",
  fenced("write(path: string, content: string): void", "ts"),
  `It now has:\n${fenced('{"version": 2, "tasks": [{"name": "start", "command": "npm run dev", "args": []}]}')}`,
  `Here is \`run.json\`:\n${fenced('{"name": "start", "command": "npm start"}')}`,
  "The bug is that start() runs before read().",
  '{"name": "read", "parameters": {"type": "object", "properties": {"path": {}}}}',
])("%j only talks about code", (text) => {
  expect(hasWrittenCall(text, TOOLS)).toBe(false);
});

test.each([`<tool_call>${CALL}`, `delegate(${ARGS})`, CALL])("no part of %j is shown while it is written", (call) => {
  for (let length = 0; length <= call.length; length++) {
    expect(beforeAnyCall(`On it. ${call.slice(0, length)}`, TOOLS)).toMatch(/^On it\. [a-z]*$/);
  }
});
