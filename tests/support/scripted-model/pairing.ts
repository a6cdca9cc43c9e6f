import { ok } from "node:assert";
import type { ScriptedMessage } from "./script.ts";

/** The rules that all wire formats share. `answers` is the id of the call that a tool message settles. */
export function checkPairing(messages: (ScriptedMessage & { answers?: string })[]) {
  ok(messages.length > 0, "messages is empty");
  ok(messages.at(-1)?.role !== "assistant", "the last message is from the assistant");
  const seen = new Set<string>();
  const open = new Set<string | undefined>();
  const checkSettled = () => ok(open.size === 0, `call ${[...open]} has no result directly after it`);

  for (const { role, calls = [], answers } of messages) {
    if (role === "tool") ok(open.delete(answers), `result ${answers} answers no open call`);
    else checkSettled();
    for (const { id, name, args } of calls) {
      ok(/^[\w-]+$/.test(id ?? ""), `call id "${id}" is invalid`);
      ok(!seen.has(id), `call id ${id} is used twice`);
      ok(/^[\w-]+$/.test(name ?? ""), `tool name "${name}" is invalid`);
      ok(args?.constructor === Object, `the arguments of call ${id} are not an object`);
      seen.add(id);
      open.add(id);
    }
  }
  checkSettled();
}
