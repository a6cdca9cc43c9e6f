/** The navigation: a side bar on a desktop, and a bottom bar on a phone, where More leads to the remaining pages. */
import { get, messageOf, post } from "../data/api.ts";
import { Action } from "./actions.tsx";
import { View } from "./basics.tsx";
import { Icon, type IconName } from "./icons.tsx";

const MAIN_PLACES = ["home", "tasks", "machines", "usage"] as const;
const OTHER_PLACES = [
  ["triggers", "What came in, and its outcome"],
  ["trajectory", "What each model saw and did"],
  ["watchdog", "Incidents, and questions"],
  ["memory", "Notes that Farhand keeps in mind"],
  ["settings", "Models, keys and devices"],
] as const;

const nameOf = (place: string) => place.charAt(0).toUpperCase() + place.slice(1);

/** `count` is how many things wait for the owner. */
export function Navigation({ place: current, count }: { place: string; count: number | undefined }) {
  const link = (place: IconName, isCurrent = place === current) => (
    <a key={place} href={place === "home" ? "#/" : `#/${place}`} aria-current={isCurrent ? "page" : undefined}>
      <Icon name={place} />
      {nameOf(place)}
      {place === "home" && Boolean(count) && (
        <span class="count">
          {count}
          <span class="unseen"> need you</span>
        </span>
      )}
    </a>
  );
  const isInMore = current === "more" || OTHER_PLACES.some(([place]) => place === current);
  return (
    <nav class="places" aria-label="Views">
      <span class="brand">
        <Icon name="mark" />
        Farhand
      </span>
      {MAIN_PLACES.map((place) => link(place))}
      <div class="on-phone">{link("more", isInMore)}</div>
      <div class="on-desktop">
        {OTHER_PLACES.map(([place]) => link(place))}
        <SignOut />
      </div>
    </nav>
  );
}

export const More = () => (
  <View title="More">
    <ul class="list">
      {OTHER_PLACES.map(([place, about]) => (
        <li key={place}>
          <a class="entry place" href={`#/${place}`}>
            <Icon name={place} />
            <span>
              <strong>{nameOf(place)}</strong>
              <span class="muted">{about}</span>
            </span>
            <Icon name="next" />
          </a>
        </li>
      ))}
    </ul>
    <div class="stack start">
      <SignOut />
    </div>
  </View>
);

function SignOut() {
  // Signing out aborts its own request, so a second request checks whether it worked. A 401 shows the sign-in page.
  async function signOut() {
    await post("/sign-out").catch(() => {});
    await get("/model").catch((error) => {
      error.message = `You are still signed in. ${messageOf(error)}`;
      throw error;
    });
    throw new Error("You are still signed in.");
  }
  return (
    <Action act={signOut}>
      <Icon name="leave" />
      Sign out
    </Action>
  );
}
