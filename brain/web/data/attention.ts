/** Tells the brain when the owner uses this page, so that no notification is sent meanwhile. */
import type { Attention } from "../../../common/api/phone-views.ts";
import { send } from "./api.ts";

const REPORT_GAP_MS = 15_000;
const TOUCHES = ["pointerdown", "pointermove", "keydown", "wheel"];

/** Reports the owner's activity until `stop` is aborted. */
export function reportAttention(stop: AbortSignal): void {
  const page = crypto.getRandomValues(new Uint32Array(2)).join("-");
  let [view, touchedAt, reportedAt] = ["", 0, 0];

  function report(isHidden: boolean) {
    reportedAt = Date.now();
    const attention: Attention = { page, view, idleMs: Math.max(0, reportedAt - touchedAt), isHidden };
    // A lost report only means that the owner is notified of something that they have already seen.
    send("/attention", attention, { keepalive: true }).catch(() => {});
  }

  function touch() {
    if (document.hidden) return;
    const shown = location.hash.split("?")[0]?.slice(0, 200) || "#/";
    const isNews = shown !== view || Date.now() - reportedAt >= REPORT_GAP_MS;
    [view, touchedAt] = [shown, Date.now()];
    if (isNews) report(false);
  }

  function leave() {
    if (view) report(true);
    view = "";
  }

  const options = { signal: stop, passive: true, capture: true };
  for (const name of [...TOUCHES, "hashchange"]) addEventListener(name, touch, options);
  addEventListener("pagehide", leave, options);
  document.addEventListener("visibilitychange", () => (document.hidden ? leave() : touch()), options);
  touch();
}
