/** Shows notifications and opens what they are about. It caches nothing, so it never serves an old release. */
import type { PushMessage } from "../../../common/api/phone-views.ts";

declare const self: ServiceWorkerGlobalScope;

const AWAY = `<!doctype html><html lang="en"><meta charset="utf-8"><title>Farhand</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<main><h1>The brain can't be reached</h1><p>It is down, or this device is offline. This page keeps trying.</p></main>`;
const AWAY_HEADERS = { "content-type": "text/html", "content-security-policy": "default-src 'none'", refresh: "5" };

self.addEventListener("install", () => void self.skipWaiting());

// Every push must show a notification. Safari ends the subscription of a site that receives pushes and shows nothing.
self.addEventListener("push", (event) => {
  const { title, body, tag, view }: PushMessage = event.data?.json() ?? { title: "Farhand", view: "#/" };
  const icons = { icon: "/assets/icon-192.png", badge: "/assets/icon-badge.png" };
  event.waitUntil(self.registration.showNotification(title, { body, tag, data: view, ...icons }));
});

self.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(open(event.notification.data));
});

/** Opens a view. An open page switches to it without reloading, and so keeps what was typed. */
async function open(view: string): Promise<unknown> {
  const windows = await self.clients.matchAll({ type: "window", includeUncontrolled: true });
  const page = windows.find(({ url }) => new URL(url).pathname === "/");
  if (!page) return self.clients.openWindow(`/${view}`);
  page.postMessage(view);
  return page.focus();
}

// An installed app has no reload button, so the browser's own error page would be a dead end.
self.addEventListener("fetch", (event) => {
  if (event.request.mode !== "navigate" || new URL(event.request.url).pathname !== "/") return;
  const away = () => new Response(AWAY, { status: 503, headers: AWAY_HEADERS });
  event.respondWith(fetch(event.request).then((response) => (response.status < 500 ? response : away()), away));
});
