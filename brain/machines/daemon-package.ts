/** Serves this release's daemon. The package contains none of the owner's data, so it needs no token. */
import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer, type Server, type ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { filesFor, INSTALLER_PATH, MANIFEST_PATH, manifestSchema, PACKAGE_PATH } from "../../common/daemon-package.ts";
import { log } from "../../common/log.ts";
import { codeOf, messageOf } from "../../common/problem.ts";

const IDLE_MS = 30_000;
const MANIFEST = "dist/installer/manifest.json";
const INSTALLER = "dist/installer/install.js";

/** The package's root is two folders up from here, in the source and in the build. */
const located = (path: string) => new URL(`../../${path}`, import.meta.url);

export const readInstaller = () => readFile(located(INSTALLER));

/** Serves the package on the link's port, which a machine can reach even where the HTTP port is closed to it. */
export function createPackageServer(): Server {
  const server = createServer(({ url = "" }, response) => {
    send(url, response).catch((error) => {
      if (codeOf(error) === "ENOENT") log.warn(`Can't serve the daemon: ${messageOf(error)}. Install Farhand again.`);
      // A cut connection is how the reader learns of a failure.
      response.destroy();
    });
  });
  server.maxRequestsPerSocket = 1;
  return server.setTimeout(IDLE_MS);
}

async function send(url: string, response: ServerResponse): Promise<void> {
  const paths = await pathsAt(url);
  if (!paths) return void response.writeHead(404).end();
  await pipeline(async function* () {
    for (const path of paths) yield* createReadStream(located(path));
  }, response);
}

async function pathsAt(url: string): Promise<string[] | undefined> {
  if (url === INSTALLER_PATH) return [INSTALLER];
  if (url === MANIFEST_PATH) return [MANIFEST];
  if (!url.startsWith(PACKAGE_PATH)) return undefined;
  const manifest = manifestSchema.parse(JSON.parse(await readFile(located(MANIFEST), "utf8")));
  return filesFor(manifest, url.slice(PACKAGE_PATH.length))?.map(({ path }) => path);
}
