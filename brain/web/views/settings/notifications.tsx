import { useState } from "preact/hooks";
import type { BrowserView } from "../../../../common/api/phone-views.ts";
import { type Page, post } from "../../data/api.ts";
import { useGet } from "../../data/live.ts";
import { pushObstacle, turnOffPush, turnOnPush } from "../../data/push.ts";
import { Action } from "../../parts/actions.tsx";
import { Badge, Failure, Loaded, Section } from "../../parts/basics.tsx";

export function NotificationSettings() {
  const browsers = useGet<Page<BrowserView>>("/browsers");
  return (
    <Section title="Notifications">
      <div class="card stack">
        <p class="muted">
          Hear of a question, an approval, a result or an incident. Nothing is sent while you use the dashboard.
        </p>
        <Loaded from={browsers}>{({ items }) => <Switch browser={items.find(({ isCurrent }) => isCurrent)} />}</Loaded>
      </div>
    </Section>
  );
}

function Switch({ browser }: { browser: BrowserView | undefined }) {
  const [tried, setTried] = useState<{ failure?: string }>();
  const obstacle = pushObstacle();
  if (obstacle) return <p class="notice wait">{obstacle}</p>;
  if (!browser?.hasPush)
    return (
      <div class="row">
        <Action kind="primary" act={turnOnPush}>
          Turn on notifications
        </Action>
        <Failure text={tried?.failure} />
      </div>
    );
  return (
    <>
      <div class="row spread">
        <Badge state="online">On in this browser</Badge>
        <div class="row">
          <Action act={async () => setTried(await post<{ failure?: string }>("/push/test"))}>Send a test</Action>
          <Action act={() => turnOffPush().then(() => setTried(undefined))}>Turn off</Action>
        </div>
      </div>
      {tried && !tried.failure && <p role="status">Sent. It should arrive in a few seconds.</p>}
      <Failure text={tried?.failure ?? browser.pushFailure} />
    </>
  );
}
