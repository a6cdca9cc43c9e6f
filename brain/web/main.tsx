import { render } from "preact";
import { App } from "./app.tsx";
import { get, isRefusal, messageOf, post, signedOut } from "./data/api.ts";
import { reportAttention } from "./data/attention.ts";
import { renewPush, startServiceWorker } from "./data/push.ts";
import { Command, Field, Form } from "./parts/actions.tsx";
import { Failure } from "./parts/basics.tsx";
import { Icon } from "./parts/icons.tsx";

const secretIn = (hash: string) => /^#sign-in=([\w-]+)$/.exec(hash)?.[1];

/** Signs in with a pasted link. An installed app has no address bar, and an iPhone opens scanned links in Safari. */
async function signInByLink({ link = "" }: Record<string, string>): Promise<void> {
  const secret = secretIn(link.slice(link.indexOf("#")).trim());
  if (!secret) throw new Error("That is no sign-in link. Paste all of it, with the part after #sign-in=.");
  await post("/sign-in", { secret });
  location.reload();
}

function SignIn({ failure }: { failure?: string }) {
  return (
    <main class="sign-in stack">
      <span class="brand">
        <Icon name="mark" />
      </span>
      <h1>Sign in to Farhand</h1>
      <Failure text={failure} />
      <p>Run this where you use Farhand, and open the link that it prints.</p>
      <Command text="farhand dashboard" />
      <Form act={signInByLink} verb="Sign in" isQuiet>
        <Field
          label="Sign-in link"
          name="link"
          hint="In an installed app, paste the link here."
          autoComplete="off"
          required
        />
      </Form>
    </main>
  );
}

async function start(): Promise<void> {
  const secret = secretIn(location.hash);
  if (secret) history.replaceState(null, "", "/");
  const failure = secret ? await post("/sign-in", { secret }).then(() => undefined, messageOf) : undefined;
  // A used link is no error if this browser is already signed in. If the brain is unreachable, the app itself says so.
  const refusal = await get("/model").then(
    () => undefined,
    (error) => (isRefusal(error) ? error : undefined),
  );
  if (refusal)
    return render(
      <SignIn failure={failure ?? (refusal.status === 401 ? undefined : refusal.message)} />,
      document.body,
    );
  const signedIn = new AbortController();
  signedIn.signal.onabort = () => render(<SignIn failure="This browser's sign-in has ended." />, document.body);
  signedOut.addEventListener("now", () => signedIn.abort());
  render(<App />, document.body);
  reportAttention(signedIn.signal);
  // If it fails, Settings shows notifications as off.
  await renewPush().catch(() => {});
}

addEventListener("hashchange", () => secretIn(location.hash) && location.reload());
startServiceWorker();
void start();
