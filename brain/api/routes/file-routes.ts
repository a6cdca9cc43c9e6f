import { z } from "zod";
import { FileView, isoTime } from "../../../common/api/views.ts";
import { imageTypeOf } from "../../calls/results/files.ts";
import { Rejection } from "../../store/rejection.ts";
import { storedFile } from "../../store/stored-file.ts";
import { RAW_BYTES } from "../http/output-response.ts";
import { pageOf, paging, toPage } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";
import { isFileForOutsider } from "../outsider-views.ts";

export const fileRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/files",
    id: "listFiles",
    openTo: ["read"],
    summary: "List the files that tasks have handed to the owner, newest first.",
    query: z.object({ ...paging, task: z.string().optional() }),
    answer: pageOf(FileView),
    async handle({ store: { db }, query: { limit, after, task } }) {
      const [time, id = ""] = after?.split(":") ?? [];
      const rows = await db
        .selectFrom("files")
        .select(["id", "taskId as task", "name", "size", "createdAt"])
        .where("name", "is not", null)
        .$if(task !== undefined, (all) => all.where("taskId", "=", task ?? ""))
        .$if(after !== undefined, (all) =>
          all.where((row) =>
            row(row.refTuple("createdAt", "id"), "<", row.tuple(Number.parseInt(time ?? "", 10) || 0, id)),
          ),
        )
        .orderBy("createdAt", "desc")
        .orderBy("id", "desc")
        .limit(limit + 1)
        .execute();
      return toPage(
        rows,
        limit,
        (row) => ({ ...row, name: row.name ?? "", createdAt: isoTime(row.createdAt) }),
        (row) => `${row.createdAt}:${row.id}`,
      );
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/files/{id}",
    id: "downloadFile",
    openTo: ["read", "outsider"],
    summary: "The bytes of a handed file or an attachment, as a download.",
    query: z.object({
      view: z.stringbool().default(false).describe("Serve a PNG, JPEG, GIF or WebP as an image to show."),
    }),
    answer: [RAW_BYTES],
    async handle({ store: { db }, caller: { outsider }, params: { id }, query: { view } }) {
      const mayRead = !outsider || (await isFileForOutsider(db, outsider, id));
      const file = mayRead && (await storedFile(db, id));
      if (!file) throw new Rejection("not_found", `There is no file "${id}".`);
      const name = encodeURIComponent(file.name).replace(/['()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
      const bytes = Buffer.from(file.bytes);
      // Detect the type from the bytes, never the name. No HTML or SVG may open under the dashboard's origin.
      const image = view ? imageTypeOf(bytes) : undefined;
      const headers = {
        "content-type": image ?? RAW_BYTES,
        "content-disposition": `${image ? "inline" : "attachment"}; filename*=UTF-8''${name}`,
        "content-security-policy": "sandbox",
      };
      return new Response(bytes, { headers });
    },
  }),
];
