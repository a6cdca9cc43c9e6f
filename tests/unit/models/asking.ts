import { createModel } from "../../../brain/models/provider.ts";

export const TOOLS = [
  {
    name: "read",
    description: "Read a file.",
    parameters: { type: "object", properties: { path: { type: "string" } }, required: ["path"] },
  },
];

export const user = (text) => ({ role: "user", text });
export const call = (id) => ({ type: "call", id, name: "read", arguments: '{"path":"a"}' });
export const result = (id, text) => ({ role: "tool", id, name: "read", text, isError: false });

export function ask(settings, messages = [user("Hello")], signal = new AbortController().signal) {
  if (!settings.url) throw new Error("Without a URL, this test would call a real provider.");
  const model = createModel({ name: "some-model", idleMs: 30_000, ...settings });
  return model({ prompt: "Be brief.", tools: TOOLS, messages }, signal);
}
