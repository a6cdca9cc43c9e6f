import { z } from "zod";
import { PluginFilesView, PluginView } from "../../../common/api/plugin-views.ts";
import { MAX_ARCHIVE_BYTES, unpackFiles } from "../../../common/plugin-archive.ts";
import { Problem } from "../../../common/problem.ts";
import { filesAsText, pluginViews, withoutServersLines } from "../../plugins/plugin-view.ts";
import {
  archiveOf,
  getPlugin,
  installProposal,
  listPlugins,
  makePlugin,
  type Plugin,
  removePlugin,
  savePlugin,
} from "../../plugins/plugins.ts";
import { readPlugin } from "../../plugins/read-plugin.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import { pageOf } from "../http/paging.ts";
import { type ApiContext, defineRoute } from "../http/route.ts";

const Upload = z.strictObject({
  archive: z.string().describe("The plugin's folder as a gzipped tar archive, in base64."),
  name: z.string().max(200).describe("For a plugin that has no manifest."),
  source: z.string().max(2000),
  commit: z.string().max(64).optional(),
  variables: z.record(z.string(), z.string().max(8000)).optional().describe("For remote servers' URLs and headers."),
});
const maxBodyBytes = 1.4 * MAX_ARCHIVE_BYTES;

async function readUpload({ archive, name, source, commit, variables }: z.infer<typeof Upload>) {
  try {
    const files = await unpackFiles(Buffer.from(archive, "base64"));
    const contents = readPlugin(files, name, variables);
    return await makePlugin(files, contents, { source, commitId: commit ?? null, isProposed: 0 });
  } catch (error) {
    throw error instanceof Problem ? new Rejection("invalid", error.message) : error;
  }
}

async function viewOf(db: Db, plugin: Plugin, configured: ApiContext["remoteServers"]): Promise<PluginView> {
  const [view] = await pluginViews(db, [plugin], configured);
  if (!view) throw new Error("A plugin has no view.");
  return view;
}

export const pluginRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/plugins",
    id: "listPlugins",
    openTo: ["read"],
    summary: "List the installed plugins, and those that Workers have proposed.",
    answer: pageOf(PluginView),
    async handle({ store: { db }, caller, remoteServers }) {
      const items = await pluginViews(db, await listPlugins(db), remoteServers);
      return { items: caller.scope === "full" ? items : items.map(withoutServersLines) };
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/plugins/check",
    id: "checkPlugin",
    summary: "Say what a plugin would add, and change nothing.",
    body: Upload,
    maxBodyBytes,
    answer: PluginView,
    handle: async ({ store, remoteServers, body }) => viewOf(store.db, await readUpload(body), remoteServers),
  }),

  defineRoute({
    method: "post",
    path: "/v1/plugins",
    id: "addPlugin",
    summary: "Install a plugin, in place of any of the same name.",
    body: Upload,
    maxBodyBytes,
    answer: PluginView,
    async handle({ change, remoteServers, body }) {
      const plugin = await readUpload(body);
      return change(async (tx) => {
        await savePlugin(tx, plugin);
        return viewOf(tx.db, plugin, remoteServers);
      });
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/plugins/{name}/files",
    id: "getPluginFiles",
    summary: "Read all the files of a plugin, given its name or id.",
    answer: PluginFilesView,
    async handle({ store: { db }, params }) {
      const plugin = await getPlugin(db, params.name);
      return { id: plugin.id, text: filesAsText(await unpackFiles(await archiveOf(db, plugin))) };
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/plugins/{id}/install",
    id: "installProposedPlugin",
    summary: "Install the plugin that a Worker has proposed under this id.",
    answer: PluginView,
    handle: ({ change, remoteServers, params }) =>
      change(async (tx) => viewOf(tx.db, await installProposal(tx, params.id), remoteServers)),
  }),

  defineRoute({
    method: "delete",
    path: "/v1/plugins/{name}",
    id: "removePlugin",
    summary: "Remove a plugin or a proposal, given its name or id.",
    answer: PluginView,
    handle: ({ change, remoteServers, params }) =>
      change(async (tx) => {
        const plugin = await getPlugin(tx.db, params.name);
        await removePlugin(tx, plugin);
        return viewOf(tx.db, plugin, remoteServers);
      }),
  }),
];
