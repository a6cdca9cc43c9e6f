/** Setting up the two things that a new brain lacks: a model and a machine. */
import { useState } from "preact/hooks";
import type { ModelView } from "../../../common/api/dashboard-views.ts";
import type { InviteStateView, InviteView } from "../../../common/api/views.ts";
import { isLoopback } from "../../../common/loopback.ts";
import { PROVIDER_NAMES } from "../../../common/model-words.ts";
import { post } from "../data/api.ts";
import { useGet } from "../data/live.ts";
import { Action, Command, Field, Form } from "./actions.tsx";
import { Choice } from "./basics.tsx";

const PROVIDERS = { ...PROVIDER_NAMES, other: "Other" };
const FORMATS = {
  openai: "Chat completions",
  responses: "OpenAI Responses",
  anthropic: "Anthropic Messages",
  google: "Gemini",
  deepseek: "DeepSeek",
  openrouter: "OpenRouter",
};

export const KeyField = ({ isRequired, when = "" }: { isRequired?: boolean; when?: string }) => (
  <Field
    label={`API key${when}`}
    name="key"
    type="password"
    autoComplete="off"
    required={isRequired}
    hint="It is tried with a short call, and then kept by the brain. It is never shown again."
  />
);

/** Choosing the first model removes the form from the page, so the surrounding view keeps and shows any warning. */
export function useFirstChoice() {
  const [warning, setWarning] = useState<string>();
  const choose = async (fields: object, cancel: AbortSignal) =>
    setWarning((await post<ModelView>("/model", fields, cancel)).warning);
  return { choose, warning };
}

export function ChooseModel({
  choose,
  done,
}: {
  choose(fields: object, cancel: AbortSignal): Promise<unknown>;
  done?: string;
}) {
  const [provider, setProvider] = useState<keyof typeof PROVIDERS>("deepseek");
  const isOther = provider === "other";
  return (
    <Form
      verb="Use this model"
      canCancel
      done={done}
      act={(fields, cancel) => choose({ api: provider, ...fields }, cancel)}
    >
      <Choice label="Provider" options={PROVIDERS} value={provider} set={setProvider} />
      {isOther && (
        <>
          <Field
            label="Base URL"
            name="url"
            inputMode="url"
            autoCapitalize="off"
            required
            placeholder="http://127.0.0.1:11434/v1"
          />
          <label class="field">
            <span>Format</span>
            <select name="api">
              {Object.entries(FORMATS).map(([api, text]) => (
                <option key={api} value={api}>
                  {text}
                </option>
              ))}
            </select>
          </label>
        </>
      )}
      {/* A key that was typed for one provider must not go to the next. */}
      <KeyField key={provider} when={isOther ? ", if it needs one" : ", unless the brain has it"} />
      <Field
        label="Model name"
        name="name"
        required={isOther}
        autoCapitalize="off"
        hint={isOther ? undefined : "Leave it empty for the provider's usual models."}
      />
      {isOther && <p class="muted">A provider's package, such as Bedrock's, is named in the brain's farhand.toml.</p>}
    </Form>
  );
}

export function PairMachine() {
  const [made, setMade] = useState<InviteView>();
  return (
    <div class="stack">
      {made && <Invite made={made} />}
      <div class="row">
        <Action kind={made ? undefined : "primary"} act={() => post<InviteView>("/invites").then(setMade)}>
          {made ? "Make another invite" : "Make an invite"}
        </Action>
      </div>
    </div>
  );
}

/** Shows an invite's commands until the invite is used or expires. */
function Invite({ made }: { made: InviteView }) {
  const { state = "open", machine } = useGet<InviteStateView>(`/invites/${made.id}`).value ?? {};
  if (state !== "open")
    return (
      <p class={state === "used" ? "notice good" : "notice wait"} role="status">
        {state === "used" ? `The invite was used${machine ? ` to pair ${machine}` : ""}.` : "The invite has expired."}
      </p>
    );
  const hosts = [...made.addresses.map((address) => address.replace(/:\d+$/, "")), new URL(made.url).hostname];
  return (
    <>
      <p>
        Within ten minutes, paste this into sh, zsh or PowerShell on a machine with Node 20.19 or later. It installs
        this brain's daemon as a service, and asks for a folder to work in.
      </p>
      <Command text={made.install} />
      <p>That runs code from this brain. On a machine that has the daemon already, this runs none:</p>
      <Command text={`farhand-daemon pair ${made.invite} --name laptop --workspace ~/code --install`} />
      {hosts.every(isLoopback) && (
        <p class="muted">
          Only the brain's own computer can reach it. For another, start it with <code>--grpc 0.0.0.0:7421</code>.
        </p>
      )}
    </>
  );
}
