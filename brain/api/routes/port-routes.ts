/** A task's ports, and the way into their previews. */

import { PortsView } from "../../../common/api/port-views.ts";
import { isoTime } from "../../../common/api/views.ts";
import { isPort } from "../../../common/ports.ts";
import { Rejection } from "../../store/rejection.ts";
import { getFolder } from "../../tasks/folder-record.ts";
import { getTask } from "../../tasks/tasks.ts";
import { defineRoute } from "../http/route.ts";
import { canPreviewFrom, previewOf } from "../previews/hosts.ts";
import { issueTicket } from "../previews/passes.ts";
import { listPorts } from "../previews/task-ports.ts";

export const portRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/tasks/{id}/ports",
    id: "listTaskPorts",
    summary: "List the ports at which a task's commands listen.",
    answer: PortsView,
    async handle({ store, fetchers, access, params, origin, signal }) {
      const task = await getTask(store.db, params.id);
      const { ports, obstacle } = await listPorts({ store, fetchers }, task, signal);
      const { servesUntil } = await getFolder(store.db, task.id);
      return {
        items: ports.map(({ port, jobId, refusal }) => ({ port, job: jobId, refusal: refusal || undefined })),
        problem: obstacle?.text,
        lasting: obstacle?.isLasting,
        canPreview: canPreviewFrom(access, origin),
        servesUntil: servesUntil !== null && servesUntil > store.now() ? isoTime(servesUntil) : undefined,
      };
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/tasks/{id}/ports/{port}/preview",
    id: "openPreview",
    summary: "Redirect a browser that is signed in to the preview of a task's port.",
    answer: ["text/plain"],
    async handle({ store, access, params, caller: { browser }, origin }) {
      if (!browser) throw new Rejection("forbidden", "Previews are for browsers. With a token, use `farhand forward`.");
      const port = Number(params.port);
      if (!isPort(port)) throw new Rejection("invalid", "The port must be from 1 to 65535.");
      const preview = previewOf(access, (await getTask(store.db, params.id)).id, port, origin);
      const location = await store.transact((tx) => issueTicket(tx, access, preview, browser));
      return new Response(null, { status: 303, headers: { location, "referrer-policy": "no-referrer" } });
    },
  }),
];
