/** The two things that a new brain lacks. */
import { useState } from "preact/hooks";
import type { InviteView } from "../../../common/api/views.ts";
import { isLoopback } from "../../../common/loopback.ts";
import { post } from "../data/api.ts";
import { Action, Command, Form } from "./actions.tsx";
import { Choice } from "./basics.tsx";

const PROVIDERS = { deepseek: "DeepSeek", anthropic: "Anthropic", openai: "OpenAI", other: "Other" };

export function ChooseModel() {
  const [provider, setProvider] = useState<keyof typeof PROVIDERS>("deepseek");
  const isOther = provider === "other";
  return (
    <Form verb="Use this model" act={(fields) => post("/model", { ...fields, api: isOther ? "openai" : provider })}>
      <Choice label="Provider" options={PROVIDERS} value={provider} set={setProvider} />
      {isOther && (
        <>
          <label>
            Base URL of an OpenAI-compatible server
            <input name="url" type="url" required placeholder="http://127.0.0.1:11434/v1" />
          </label>
          <label>
            Model name
            <input name="name" required />
          </label>
        </>
      )}
      <label>
        API key{isOther && ", if it needs one"}
        <input name="key" type="password" autoComplete="off" required={!isOther} />
      </label>
      <p class="muted">It is tried with a short call, and then kept in a private file beside the brain.</p>
    </Form>
  );
}

export function PairMachine() {
  const [made, setMade] = useState<InviteView>();
  const hosts = made
    ? [...made.addresses.map((address) => address.replace(/:\d+$/, "")), new URL(made.url).hostname]
    : [];
  return (
    <div class="stack">
      {made && (
        <>
          <p>Run this on the machine within ten minutes, with a name and a folder of your own:</p>
          <Command text={`farhand-daemon pair ${made.invite} --name laptop --workspace ~/code --install`} />
          {hosts.every(isLoopback) && (
            <p class="muted">
              Only the brain's own computer can reach it. For another, start it with <code>--grpc 0.0.0.0:7421</code>.
            </p>
          )}
        </>
      )}
      <div class="row">
        <Action kind={made ? undefined : "primary"} act={() => post<InviteView>("/invites").then(setMade)}>
          {made ? "Make another invite" : "Make an invite"}
        </Action>
      </div>
    </div>
  );
}
