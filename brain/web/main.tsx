import { render } from "preact";
import { App } from "./app.tsx";
import { ApiError, get, messageOf, post, signedOut } from "./data/api.ts";
import { Command } from "./parts/actions.tsx";
import { Failure } from "./parts/basics.tsx";
import { Icon } from "./parts/icons.tsx";

const secretIn = (hash: string) => /^#sign-in=([\w-]+)$/.exec(hash)?.[1];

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
    </main>
  );
}

async function start(): Promise<void> {
  const secret = secretIn(location.hash);
  if (secret) history.replaceState(null, "", "/");
  const failure = secret ? await post("/sign-in", { secret }).then(() => undefined, messageOf) : undefined;
  // A link that was used before is no fault in the browser that used it. A brain that is away is the app's to show.
  const refusal = await get("/model").then(
    () => undefined,
    (error) => (error instanceof ApiError && error.status ? error : undefined),
  );
  if (refusal)
    return render(
      <SignIn failure={failure ?? (refusal.status === 401 ? undefined : refusal.message)} />,
      document.body,
    );
  signedOut.addEventListener("now", () =>
    render(<SignIn failure="This browser's sign-in has ended." />, document.body),
  );
  render(<App />, document.body);
}

addEventListener("hashchange", () => secretIn(location.hash) && location.reload());
void start();
