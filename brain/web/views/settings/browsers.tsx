import { useState } from "preact/hooks";
import type { LinkView } from "../../../../common/api/dashboard-views.ts";
import type { BrowserView } from "../../../../common/api/phone-views.ts";
import { onPhone } from "../../../../common/phone-link.ts";
import { type Page, post, remove } from "../../data/api.ts";
import { useGet } from "../../data/live.ts";
import { Action, Command } from "../../parts/actions.tsx";
import { Badge, Loaded, Section, Time } from "../../parts/basics.tsx";
import { Markdown } from "../../parts/markdown.tsx";
import { QrCode } from "../../parts/qr-code.tsx";

export function BrowserSettings() {
  const browsers = useGet<Page<BrowserView>>("/browsers");
  return (
    <Section title="Browsers">
      <Loaded from={browsers}>
        {({ items }) => (
          <>
            <div class="list">
              {items.map((browser) => (
                <Browser key={browser.id} browser={browser} all={items} />
              ))}
            </div>
            <PhoneSignIn signedIn={items.filter(({ parent }) => parent).map(({ id }) => id)} />
          </>
        )}
      </Loaded>
    </Section>
  );
}

function Browser({ browser, all }: { browser: BrowserView; all: BrowserView[] }) {
  const { id, name, isCurrent, parent, usedAt, expiresAt, hasPush, pushFailure } = browser;
  const parentsName = all.find((other) => other.id === parent)?.name;
  const others = all.some((other) => other.parent === id) ? ", and the browsers that it signed in" : "";
  return (
    <div class="entry">
      <div class="row spread">
        <div class="grow">
          <p class="row">
            <strong>{name}</strong>
            {isCurrent && <Badge state="online">this one</Badge>}
            {hasPush && (
              <Badge state={pushFailure ? "failed" : ""}>notifications {pushFailure ? "failing" : "on"}</Badge>
            )}
          </p>
          <p class="muted">
            {usedAt && !isCurrent && (
              <>
                Used <Time at={usedAt} />.{" "}
              </>
            )}
            Signed in {parentsName && `by ${parentsName} `}until{" "}
            {new Date(expiresAt).toLocaleDateString(undefined, { dateStyle: "medium" })}.
          </p>
        </div>
        {!isCurrent && (
          <Action confirm={`Sign out ${name}${others}?`} act={() => remove(`/browsers/${id}`)}>
            Sign out<span class="unseen"> {name}</span>
          </Action>
        )}
      </div>
    </div>
  );
}

/**
 * `signedIn` lists the browsers that signed in with a code like this. If a new one appears, this code has been used.
 */
function PhoneSignIn({ signedIn }: { signedIn: string[] }) {
  const [made, setMade] = useState<LinkView & { before: string[] }>();
  async function makeLink() {
    const { url, expiresAt } = await post<LinkView>("/sign-in-links");
    // Prefer this page's own address, which is known to work. The brain may only have guessed its address.
    const prefersOwn = onPhone(location.href).opens && (isSecureContext || !url.startsWith("https:"));
    setMade({ url: prefersOwn ? `${location.origin}/${new URL(url).hash}` : url, expiresAt, before: signedIn });
  }
  const isSpent = made && (Date.parse(made.expiresAt) < Date.now() || signedIn.some((id) => !made.before.includes(id)));
  if (!made || isSpent)
    return (
      <div class="row">
        <Action act={makeLink}>Sign in a phone</Action>
      </div>
    );
  const { opens, advice } = onPhone(made.url);
  return (
    <div class="card stack">
      {advice && (
        <div class="notice wait">
          <Markdown text={advice} />
        </div>
      )}
      {opens && (
        <>
          <p>Scan this with the phone's camera. It works once, within an hour, for whoever uses it first.</p>
          <QrCode text={made.url} label="A QR code of the sign-in link" />
          <Command text={made.url} />
          <p class="muted">The phone is signed out when this browser is.</p>
        </>
      )}
    </div>
  );
}
