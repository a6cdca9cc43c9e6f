import { mkdirSync } from "node:fs";
import { stringify } from "smol-toml";
import { writePrivateFile } from "../../../common/atomic-write.ts";
import { farhandHome } from "../../../common/home.ts";
import { readSecret } from "../../../common/read-secret.ts";
import { connect } from "../client/client.ts";
import { DEFINITIONS, isLoopback } from "../settings/definitions.ts";
import { brainFiles } from "../settings/files.ts";
import { parseSetting } from "../settings/load.ts";

export async function login(given: string): Promise<void> {
  const url = parseSetting(DEFINITIONS.url, given, "The brain's URL");
  if (url.startsWith("http:") && !isLoopback(new URL(url).hostname)) {
    console.error("Warning: over plain HTTP, anyone on the network can read the token. Use HTTPS or an SSH tunnel.");
  }
  const typed =
    process.env.FARHAND_TOKEN || (await readSecret("Token (in brain/token under the brain's FARHAND_HOME): "));
  const token = parseSetting(DEFINITIONS.token, typed, "The token");
  await connect({ url, token }).get("/v1/machines");

  const home = farhandHome();
  const { login: path } = brainFiles(home);
  mkdirSync(home, { recursive: true, mode: 0o700 });
  writePrivateFile(path, `${stringify({ url, token })}\n`);
  console.log(`Logged in to ${url}. To log out, delete ${path}.`);
}
