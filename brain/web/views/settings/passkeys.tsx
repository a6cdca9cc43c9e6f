import { useEffect, useRef, useState } from "preact/hooks";
import type { PasskeyView } from "../../../../common/api/approval-views.ts";
import type { MachineView } from "../../../../common/api/views.ts";
import { MAX_PASSKEY_NAME_LENGTH, MAX_PASSKEYS, PASSKEY_WARNING, passkeyCode } from "../../../../common/passkeys.ts";
import { type Page, post, remove } from "../../data/api.ts";
import { useKept } from "../../data/kept.ts";
import { useGet } from "../../data/live.ts";
import { createPasskey } from "../../data/new-passkey.ts";
import { passkeyObstacle } from "../../data/passkeys.ts";
import { Action, Command, Form } from "../../parts/actions.tsx";
import { Badge, Loaded, Section, Time } from "../../parts/basics.tsx";
import { Markdown } from "../../parts/markdown.tsx";

export function Passkeys() {
  const passkeys = useGet<Page<PasskeyView>>("/passkeys");
  const machines = useGet<Page<MachineView>>("/machines").value?.items.map(({ name }) => name) ?? [];
  // Show only codes that this browser derived from keys that it created. Any other code could be forged by the brain.
  const [ownCodes, setOwnCodes] = useKept<string[]>("passkey codes", []);
  const [newest, setNewest] = useState<string>();
  const obstacle = passkeyObstacle();
  async function add({ name = "" }: Record<string, string>) {
    const passkey = await createPasskey(name, passkeys.value?.items ?? []);
    const code = await passkeyCode(passkey);
    setOwnCodes((codes) => [code, ...codes].slice(0, MAX_PASSKEYS));
    setNewest(code);
    const stored = await post<{ code: string }>("/passkeys", { ...passkey, name });
    if (stored.code !== code)
      throw new Error("The brain stored another key than the one this device made. Don't confirm it.");
  }
  return (
    <Section title="Passkeys">
      <Loaded from={passkeys}>
        {({ items }) =>
          items.map((passkey) => (
            <Passkey
              key={passkey.code}
              passkey={passkey}
              machines={machines}
              isOwn={ownCodes.includes(passkey.code)}
              isNew={passkey.code === newest}
            />
          ))
        }
      </Loaded>
      <div class="card stack">
        <p>
          Answer approvals from your phone, with its fingerprint, face or PIN. You confirm a passkey once at each
          machine, which then checks every answer itself.
        </p>
        <p class="muted">{PASSKEY_WARNING}</p>
        {obstacle ? (
          <div class="notice wait">
            <Markdown text={obstacle} />
          </div>
        ) : (
          <Form verb="Make a passkey" act={add}>
            <label>
              A name for this device
              <input name="name" required pattern=".*\S.*" defaultValue="Phone" maxLength={MAX_PASSKEY_NAME_LENGTH} />
            </label>
          </Form>
        )}
      </div>
    </Section>
  );
}

interface PasskeyProps {
  passkey: PasskeyView;
  machines: string[];
  /** Whether this browser created the passkey. */
  isOwn: boolean;
  /** Whether the passkey was just created. If so, the owner needs to see its code next. */
  isNew: boolean;
}

function Passkey({ passkey, machines, isOwn, isNew }: PasskeyProps) {
  const card = useRef<HTMLElement>(null);
  useEffect(() => {
    if (isNew) card.current?.scrollIntoView({ block: "center" });
  }, [isNew]);
  const { code, name, origin, createdAt, machines: trusting } = passkey;
  const missing = machines.filter((machine) => !trusting.includes(machine));
  const stillTrusted = ` To make it worthless to a hijacked brain too, run "farhand-daemon passkey remove ${code}" on ${trusting.join(", ")}.`;
  return (
    <article ref={card} class="card stack" aria-label={`Passkey ${name}`}>
      <header class="row spread">
        <div class="row">
          <h3>{name}</h3>
          <Badge state={trusting.length > 0 ? "done" : "open"}>
            {trusting.length > 0 ? "in use" : "not confirmed"}
          </Badge>
        </div>
        <Action
          kind="danger"
          confirm={`Forget ${name}? This brain will take no more answers from it.${trusting.length > 0 ? stillTrusted : ""}`}
          act={() => remove(`/passkeys/${code}`)}
        >
          Forget
        </Action>
      </header>
      <p class="muted">
        Made <Time at={createdAt} />, for {origin}.{trusting.length > 0 && ` It answers for ${trusting.join(", ")}.`}
      </p>
      {missing.length > 0 &&
        (isOwn ? (
          <>
            <p>To confirm it, type this on {missing.join(", ")}:</p>
            <Command text={`farhand-daemon passkey add ${code}`} />
          </>
        ) : (
          <p>
            It isn't confirmed on {missing.join(", ")}. Its code is in the browser that made it, and in{" "}
            <code>farhand-daemon passkey list</code> on a machine that trusts it. If you have neither, forget it and
            make another.
          </p>
        ))}
    </article>
  );
}
