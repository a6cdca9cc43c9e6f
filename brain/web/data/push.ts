/** This browser's service worker, and its subscription to notifications. */
import { get, post, remove } from "./api.ts";

const WORKER = "/assets/service-worker.js";
/** The storage key of the owner's choice. The choice stays even if the browser or the brain drops the subscription. */
const WANTED = "farhand-notifications";

declare const trustedTypes:
  | { createPolicy(name: string, rules: { createScriptURL(): string }): { createScriptURL(url: string): string } }
  | undefined;

/** Browsers have service workers only over HTTPS and on loopback. */
export function startServiceWorker(): void {
  if (!("serviceWorker" in navigator)) return;
  const policy =
    typeof trustedTypes === "undefined"
      ? undefined
      : trustedTypes.createPolicy("worker", { createScriptURL: () => WORKER });
  // A browser may forbid it, as in a private window. Turning notifications on then says so.
  navigator.serviceWorker.register(policy?.createScriptURL(WORKER) ?? WORKER, { scope: "/" }).catch(() => {});
  navigator.serviceWorker.onmessage = ({ data: view }) => {
    location.hash = view;
  };
}

/** Why this browser can't get notifications, if it can't. */
export function pushObstacle(): string | undefined {
  if (!isSecureContext) return "Notifications need HTTPS. Give the brain an HTTPS address, and open that.";
  if (!("PushManager" in window && "Notification" in window))
    return "standalone" in navigator
      ? "On an iPhone or iPad, first add Farhand to the Home Screen: tap Share, then Add to Home Screen. Open it from there."
      : "This browser doesn't support notifications.";
  if (Notification.permission === "denied") return "Notifications are blocked. Allow them in the browser's settings.";
  return undefined;
}

async function subscribe(): Promise<void> {
  if (!(await navigator.serviceWorker.getRegistration()))
    throw new Error("This browser allows no service worker here.");
  const [{ pushManager }, { key }] = await Promise.all([
    navigator.serviceWorker.ready,
    get<{ key: string }>("/push/key"),
  ]);
  const create = () => pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: key });
  const subscription = await create().catch(async (error) => {
    // InvalidStateError means that the browser is still subscribed with the key of an earlier brain at this address.
    if (error.name !== "InvalidStateError") throw error;
    await (await pushManager.getSubscription())?.unsubscribe();
    return create();
  });
  await post("/push/subscription", subscription.toJSON());
}

export async function turnOnPush(): Promise<void> {
  // Safari shows its permission prompt only if this call comes directly from a tap.
  if ((await Notification.requestPermission()) !== "granted")
    throw new Error("The browser didn't allow notifications.");
  await subscribe();
  localStorage.setItem(WANTED, "yes");
}

export async function turnOffPush(): Promise<void> {
  await remove("/push/subscription");
  localStorage.removeItem(WANTED);
  await (await (await navigator.serviceWorker.getRegistration())?.pushManager.getSubscription())?.unsubscribe();
}

/** Call on every page load: the sign-in may be new, and the push service may have replaced the subscription. */
export async function renewPush(): Promise<void> {
  if (!pushObstacle() && Notification.permission === "granted" && localStorage.getItem(WANTED)) await subscribe();
}
