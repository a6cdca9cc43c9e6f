/**
 * Signs in as a GitHub App. An App has one installation for each repository owner, and each installation has its own
 * hourly tokens and rate limit.
 */
import { createPrivateKey, type KeyObject, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import type { Octokit } from "@octokit/rest";
import { messageOf, Problem } from "../../../common/problem.ts";
import type { GitHubSettings } from "../settings.ts";
import type { Account } from "./account.ts";
import { type Credential, createClient, rethrow, statusOf } from "./client.ts";

const RENEW_BEFORE_MS = 5 * 60_000;
const PERMISSIONS = { issues: "write", pull_requests: "write", checks: "read" } as const;

export const botNameOf = (login: string) => `${login.replace(/\[bot\]$/, "")}[bot]`;

export function appAccount(settings: GitHubSettings, keyOrPath: string): Account {
  const key = readKey(keyOrPath, settings.private_key_env);
  const app = createClient(settings.api_url, { token: () => webToken(String(settings.app_id), key) });
  const clients = new Map<string, Octokit>();

  async function installationAt(repository: string) {
    const [owner = "", repo = ""] = repository.split("/");
    return (await app.apps.getRepoInstallation({ owner, repo })).data;
  }

  /** Called for every new token, because reinstalling an App gives it a new installation. */
  async function installationOf(owner: string) {
    const listed = settings.repositories.filter((name) => ownerOf(name) === owner);
    for (const repository of listed) {
      const found = await installationAt(repository).catch(unlessMissing);
      if (found) return found;
    }
    throw new Error(`The App isn't installed on any listed repository of ${owner}.`);
  }

  function credentialOf(owner: string): Credential {
    let held: { token: string; renewAt: number } | undefined;
    let minting: Promise<string> | undefined;
    async function mint(): Promise<string> {
      const { id } = await installationOf(owner);
      const { data, headers } = await app.apps.createInstallationAccessToken({ installation_id: id });
      const lifeMs = Date.parse(data.expires_at) - (Date.parse(headers.date ?? "") || Date.now());
      held = { token: data.token, renewAt: Date.now() + lifeMs - Math.min(RENEW_BEFORE_MS, lifeMs / 2) };
      return data.token;
    }
    return {
      token() {
        if (held && Date.now() < held.renewAt) return held.token;
        // A failure to get a token must not look like a failure of the request, whose 403 or 404 would be final.
        minting ??= mint()
          .catch((error) =>
            Promise.reject(statusOf(error) ? new Error(`The App got no token: ${messageOf(error)}`) : error),
          )
          .finally(() => {
            minting = undefined;
          });
        return minting;
      },
      discard(token) {
        if (held?.token === token) held = undefined;
        return true;
      },
    };
  }

  return {
    clientFor(repository) {
      const owner = ownerOf(repository);
      const client = clients.get(owner) ?? createClient(settings.api_url, credentialOf(owner));
      clients.set(owner, client);
      return client;
    },
    async signIn() {
      const name = botNameOf((await app.apps.getAuthenticated().catch(rethrow)).data?.slug ?? "");
      if (name.toLowerCase() === botNameOf(settings.login).toLowerCase()) return name;
      throw new Problem(`The App is ${name}, but login is ${settings.login}. Set login to the App's name.`);
    },
    async checkAccess(repository) {
      const installation = await installationAt(repository).catch(unlessMissing).catch(rethrow);
      if (!installation) throw new Problem("The App isn't installed there.");
      const granted: Record<string, string | undefined> = installation.permissions;
      const lacking = Object.entries(PERMISSIONS).filter(
        ([name, level]) => ![level, "write"].includes(granted[name] ?? ""),
      );
      if (lacking.length > 0)
        throw new Problem(
          `The App lacks these permissions: ${lacking.map(([name, level]) => `${name} (${level})`).join(", ")}.`,
        );
    },
  };
}

const ownerOf = (repository: string) => repository.toLowerCase().replace(/\/.*/, "");
const unlessMissing = (error: unknown) => (statusOf(error) === 404 ? undefined : Promise.reject(error));

function readKey(keyOrPath: string, variable: string): KeyObject {
  try {
    // In an environment file, \n is often the only way to write a line break.
    const isKey = keyOrPath.includes("-----BEGIN");
    const key = createPrivateKey(isKey ? keyOrPath.replaceAll("\\n", "\n") : readFileSync(keyOrPath));
    if (key.asymmetricKeyType === "rsa") return key;
  } catch {
    // The error is dropped, because it may quote the key.
  }
  throw new Problem(
    `[sources.github] needs the App's private key in ${variable}, which holds none.`,
    "Set it to the text of the .pem file from the App's settings, or to the path of that file.",
  );
}

/**
 * Signs the App's JWT. GitHub refuses one that starts in the future or expires more than ten minutes from now, so both
 * times leave a margin for a wrong clock.
 */
function webToken(appId: string, key: KeyObject): string {
  const now = Math.floor(Date.now() / 1000);
  const claims = { iss: /^\d+$/.test(appId) ? Number(appId) : appId, iat: now - 300, exp: now + 300 };
  const signed = [{ alg: "RS256", typ: "JWT" }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${signed}.${sign("sha256", Buffer.from(signed), key).toString("base64url")}`;
}
