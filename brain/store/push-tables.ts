import type { Generated } from "kysely";

export interface PushTables {
  /** A browser that accepts Web Push. The row is deleted with its sign-in. */
  pushSubscriptions: {
    /** The hash of its sign-in. */
    browser: string;
    endpoint: string;
    /** The browser's public key and its secret, in base64url. */
    p256dh: string;
    auth: string;
    /** Its push service has asked for no more requests before this time. */
    restsUntil: Generated<number>;
    /** Why the latest attempt failed, if it did. */
    failure: string | null;
  };
  /** The latest notification about each item, for each browser. A sent one is kept so that it isn't queued again. */
  pushes: {
    browser: string;
    item: string;
    /** Changes when the item has something new to say. */
    version: string;
    title: string;
    body: string;
    view: string;
    createdAt: number;
    attempts: number;
    /** Null once the notification has been sent, seen in the dashboard or abandoned. */
    dueAt: number | null;
  };
}
