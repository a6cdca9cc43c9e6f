/**
 * Each port of each task has its own host name, so that browsers isolate it from the dashboard and from other previews.
 */
import { createHmac, timingSafeEqual } from "node:crypto";
import { isLoopback } from "../../../common/loopback.ts";
import { isPort } from "../../../common/ports.ts";
import { Rejection } from "../../store/rejection.ts";

/** Takes no token. A proxy asks here, with `?domain=NAME`, before it gets a certificate for a name. */
export const PREVIEW_NAMES_PATH = "/v1/preview-names";

export interface PreviewSettings {
  ownerToken: string;
  /** FARHAND_PREVIEW_URL, such as https://*.preview.example.com. */
  previewUrl?: string | undefined;
}

export interface Preview {
  taskId: string;
  port: number;
  /** As the browser sees it. */
  origin: string;
}

/** The port, the task's id and a signature. */
const HOST = /^(\d{1,5})-([a-z\d]{1,32})-([\da-f]{16})\.([^:]+)(:\d{1,5})?$/;

/**
 * The signature makes a preview's name unguessable, and lets the brain tell a proxy which names may get a certificate.
 */
const signatureOf = ({ ownerToken }: PreviewSettings, name: string) =>
  createHmac("sha256", `preview host ${ownerToken}`).update(name).digest("hex").slice(0, 16);

/**
 * `dashboard` is the origin at which the owner has the dashboard open. On loopback, previews need no setup, because
 * browsers resolve every name under localhost to loopback.
 */
export const canPreviewFrom = ({ previewUrl }: PreviewSettings, dashboard: string) =>
  previewUrl !== undefined || (URL.canParse(dashboard) && isLoopback(new URL(dashboard).hostname));

export function previewOf(settings: PreviewSettings, taskId: string, port: number, dashboard: string): Preview {
  const name = `${port}-${taskId.replace("task_", "")}`;
  const label = `${name}-${signatureOf(settings, name)}`;
  if (settings.previewUrl) return { taskId, port, origin: new URL(settings.previewUrl.replace("*", label)).origin };
  if (!canPreviewFrom(settings, dashboard)) {
    throw new Rejection(
      "conflict",
      `Away from the brain's computer, previews need names of their own. Set FARHAND_PREVIEW_URL, as docs/previews.md describes, or run \`farhand forward ${taskId} ${port}\`.`,
    );
  }
  const url = new URL(dashboard);
  url.hostname = `${label}.localhost`;
  return { taskId, port, origin: url.origin };
}

/** Whether a request's Host has the form of a preview's. Such a request never reaches the dashboard or the API. */
export const isPreviewHost = (host = "") => HOST.test(host.toLowerCase());

/** The preview at `host`, or undefined if this brain didn't issue that name. */
export function previewAt(settings: PreviewSettings, host: string, isTls: boolean): Preview | undefined {
  const [, port = "", task = "", signature = "", domain, hostPort = ""] = HOST.exec(host.toLowerCase()) ?? [];
  const name = `${port}-${task}`;
  if (!isPort(Number(port)) || !timingSafeEqual(Buffer.from(signature), Buffer.from(signatureOf(settings, name))))
    return undefined;
  const preview = previewOf(
    settings,
    `task_${task}`,
    Number(port),
    `${isTls ? "https" : "http"}://localhost${hostPort}`,
  );
  return new URL(preview.origin).hostname === `${name}-${signature}.${domain}` ? preview : undefined;
}
