import { mkdirSync } from "node:fs";
import { stringify } from "smol-toml";
import { connect } from "../../../clients/typescript/node-transport.ts";
import { writePrivateFile } from "../../../common/atomic-write.ts";
import { farhandHome } from "../../../common/home.ts";
import { readSecret } from "../../../common/read-secret.ts";
import { DEFINITIONS } from "../../settings/definitions.ts";
import { brainFiles } from "../../settings/files.ts";
import { loadSettings, parseSetting } from "../../settings/load.ts";

export async function login(given: string, flags: { allowHttp?: boolean }): Promise<void> {
  const url = parseSetting(DEFINITIONS.url, given, "The brain's URL");
  const allowHttp = flags.allowHttp ?? loadSettings().values.allow_http;
  const typed =
    process.env.FARHAND_TOKEN || (await readSecret("Token (from `farhand token create NAME` at the brain): "));
  const token = parseSetting(DEFINITIONS.token, typed, "The token");
  // A token of any scope may list its tasks.
  await connect({ url, token, allowHttp }).get("/v1/tasks?limit=1");

  const home = farhandHome();
  const { login: path } = brainFiles(home);
  mkdirSync(home, { recursive: true, mode: 0o700 });
  writePrivateFile(path, `${stringify({ url, token, allow_http: allowHttp })}\n`);
  console.log(`Logged in to ${url}. To log out, delete ${path}.`);
}
