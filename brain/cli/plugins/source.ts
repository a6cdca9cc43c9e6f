/** Gets a plugin's files from a folder or a git repository, either of which may be a marketplace of several plugins. */
import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { promisify } from "node:util";
import { z } from "zod";
import type { PluginFiles } from "../../../common/plugin-archive.ts";
import { codeOf, messageOf, Problem } from "../../../common/problem.ts";
import { isWithin, readFolder } from "./read-folder.ts";

const MANIFEST = ".claude-plugin/plugin.json";
const MARKETPLACE = ".claude-plugin/marketplace.json";
const GIT_URL = /^((https?|ssh|git|file):\/\/|[\w.-]+@[\w.-]+:)/;
const GITHUB_NAME = /^\w[\w-]*\/[\w.-]+$/;
const GIT_TIMEOUT_MS = 5 * 60_000;
const MAX_NAMED = 60;

const optional = z.string().optional();
const Entry = z.looseObject({
  name: z.string(),
  source: z.union([
    z.string(),
    z.object({ url: optional, repo: optional, path: optional, ref: optional, sha: optional }),
  ]),
});
const Marketplace = z.object({ plugins: z.array(Entry), metadata: z.object({ pluginRoot: optional }).optional() });

/** `top` is a real path. */
interface Checkout {
  top: string;
  source: string;
  commit?: string;
}

export interface FetchedPlugin extends Omit<Checkout, "top"> {
  name: string;
  files: PluginFiles;
  leftOut: string[];
}

/** `given` may end in #BRANCH, #TAG or #COMMIT. `wanted` names a marketplace's plugin, or a folder within the source. */
export async function fetchPlugin(given: string, wanted: string | undefined): Promise<FetchedPlugin> {
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "farhand-plugin-")));
  try {
    const first = await open(given, scratch);
    const { entry, base } = pickEntry(first.top, wanted);
    if (!entry) return read(first, wanted ?? ".");
    const { source, ...manifest } = entry;
    const address = typeof source === "string" ? undefined : (source.url ?? source.repo);
    if (typeof source !== "string" && (!address || !(/^(https|ssh):|^git@/.test(address) || GITHUB_NAME.test(address))))
      throw new Problem(
        `The marketplace gets ${entry.name} from somewhere other than a git host.`,
        "Download it, and add its folder.",
      );
    const plugin =
      typeof source === "string"
        ? read(first, source.startsWith(".") ? source : join(base, source))
        : read(await clone(address ?? "", source.sha ?? source.ref, scratch), source.path ?? ".");
    // If the plugin has no manifest, its marketplace entry is used as one.
    if (!plugin.files.has(MANIFEST))
      plugin.files.set(MANIFEST, { bytes: Buffer.from(JSON.stringify(manifest)), isExecutable: false });
    return plugin;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

async function open(given: string, scratch: string): Promise<Checkout> {
  const stats = GIT_URL.test(given) ? undefined : statSync(given, { throwIfNoEntry: false });
  const isBare = existsSync(join(given, "HEAD")) && existsSync(join(given, "objects"));
  if (stats?.isDirectory() && !isBare) return { top: realpathSync(given), source: resolve(given) };
  if (isBare) return clone(resolve(given), undefined, scratch);
  const [url = "", ref] = given.split("#");
  if (!stats && (GIT_URL.test(url) || GITHUB_NAME.test(url))) return clone(url, ref, scratch);
  throw new Problem(
    `${given} is neither a folder nor a git URL.`,
    "Name the folder that holds the plugin's skills/ or .claude-plugin/.",
  );
}

/** Fetches one commit with the owner's git credentials. It runs no hooks or filters, and fetches no submodules. */
async function clone(address: string, ref: string | undefined, scratch: string): Promise<Checkout> {
  const url = GITHUB_NAME.test(address) ? `https://github.com/${address}` : address;
  const source = url.replace(/^(https?:\/\/)[^/]*@/, "$1");
  const top = mkdtempSync(join(scratch, "clone-"));
  const git = async (...args: string[]) => {
    const settings = ["-c", "core.autocrlf=false", "-c", `core.hooksPath=${join(scratch, "none")}`];
    return (
      await promisify(execFile)("git", [...settings, ...args], { cwd: top, timeout: GIT_TIMEOUT_MS })
    ).stdout.trim();
  };
  try {
    await git("init", "--quiet");
    await git("fetch", "--quiet", "--depth", "1", "--", url, ref || "HEAD");
    await git("checkout", "--quiet", "FETCH_HEAD");
    return { top, source, commit: await git("rev-parse", "HEAD") };
  } catch (error) {
    const said = codeOf(error) === "ENOENT" ? "git isn't installed" : messageOf(error).replace(/^.*\n/, "");
    throw new Problem(
      `Can't fetch ${source}${ref ? ` at ${ref}` : ""}: ${said.replaceAll(url, source).trim()}`,
      "Give the repository's own URL. After a #, you can name a branch, a tag or a commit's full id.",
    );
  }
}

function pickEntry(
  top: string,
  wanted: string | undefined,
): { entry?: z.infer<typeof Entry> | undefined; base: string } {
  const isOnePlugin = wanted ? existsSync(join(top, wanted, MANIFEST)) : existsSync(join(top, MANIFEST));
  if (isOnePlugin || !existsSync(join(top, MARKETPLACE))) return { base: "." };
  const { plugins, metadata } = readMarketplace(top);
  const entry = wanted ? plugins.find(({ name }) => name === wanted) : plugins.length === 1 ? plugins[0] : undefined;
  if (entry || (wanted && existsSync(join(top, wanted)))) return { entry, base: metadata?.pluginRoot ?? "." };
  const names = plugins.slice(0, MAX_NAMED).map(({ name }) => name);
  throw new Problem(
    `That is a marketplace of ${plugins.length} plugins: ${names.join(", ")}${plugins.length > MAX_NAMED ? " and more" : ""}.`,
    "Name one of them after the source.",
  );
}

function readMarketplace(top: string) {
  try {
    const { data, error } = Marketplace.safeParse(
      JSON.parse(new TextDecoder().decode(readFileSync(join(top, MARKETPLACE)))),
    );
    if (error) throw new Error(`${error.issues[0]?.path.join(".")} is missing or has the wrong type`);
    return data;
  } catch (error) {
    throw new Problem(`${MARKETPLACE} is broken: ${messageOf(error)}.`, "Name the plugin's folder after the source.");
  }
}

function read({ top, source, commit }: Checkout, within: string): FetchedPlugin {
  const folder =
    statSync(join(top, within), { throwIfNoEntry: false })?.isDirectory() && realpathSync(join(top, within));
  if (!folder || !isWithin(top, folder)) throw new Problem(`${source} has no plugin or folder named ${within}.`);
  const name = basename(folder === top ? source : folder).replace(/\.git$/, "");
  return { name, source: folder === top ? source : `${source} ${within}`, commit, ...readFolder(folder, top) };
}
