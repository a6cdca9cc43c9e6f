import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, Problem } from "../../../common/problem.ts";
import { checked, parseJson } from "../../store/checked.ts";
import { type Channel, Refusal } from "../../threads/delivery.ts";
import type { Connector } from "../connector.ts";
import { forGitHub } from "../markup.ts";
import type { GitHubSettings } from "../settings.ts";
import { type Account, userAccount } from "./account.ts";
import { appAccount } from "./app-account.ts";
import { rethrow, statusOf } from "./client.ts";
import { EVENTS, markOf, Payload, takeEvent } from "./events.ts";
import { createReader, sinceOf } from "./lists.ts";
import { createPoller } from "./polling.ts";
import { issueOf } from "./threads.ts";
import { uploadFinder } from "./uploads.ts";

/** GitHub never sends a failed delivery again, so even a source with a webhook polls now and then. */
const POLL_SECONDS = { alone: 15, besideHook: 300 };
/** Allows for a clock that is ahead of GitHub's. */
const SKEW_MS = 60 * 60_000;

/** `secret` is the App's private key if the settings name an App, and otherwise a user's token. */
export function githubConnector(settings: GitHubSettings, secret: string): Connector {
  const account = (settings.app_id ? appAccount : userAccount)(settings, secret);
  const uploadsIn = uploadFinder(account, settings.api_url);
  const repositories = settings.repositories.map((name) => name.toLowerCase());
  const seconds = settings.poll_seconds ?? POLL_SECONDS[settings.webhook_secret_env ? "besideHook" : "alone"];
  return {
    channel: commentChannel(account, settings.api_url),

    async check() {
      const login = await account.signIn();
      for (const name of repositories)
        await checkRepository(account, name).catch((error) =>
          Promise.reject(new Problem(`${name}: ${messageOf(error)}`)),
        );
      return `Signed in as ${login}, who can read ${repositories.join(", ")}.`;
    },

    async hook(port, body, header) {
      const event = header("x-github-event") ?? "";
      if (!EVENTS.includes(event)) return;
      const json = body.startsWith("payload=") ? (new URLSearchParams(body).get("payload") ?? "") : body;
      await takeEvent(port, settings, event, checked(Payload, parseJson(json), "body"), uploadsIn);
    },

    async listen(port, signal) {
      const poll = createPoller(account, port, settings);
      while (true) {
        let failure: string | undefined;
        for (const name of repositories) {
          signal.throwIfAborted();
          // A failure in one repository doesn't hold up the others. A client over its rate limit fails without a
          // request.
          await poll(name)
            .catch(rethrow)
            .catch((error) => {
              failure ??= `${name}: ${messageOf(error)}`;
            });
        }
        await port.ready(failure);
        await sleep(1000 * (failure ? Math.min(seconds, POLL_SECONDS.alone) : seconds), undefined, { signal });
      }
    },
  };
}

async function checkRepository(account: Account, name: string): Promise<void> {
  await account.checkAccess?.(name);
  const octokit = account.clientFor(name);
  await octokit.request(`GET /repos/${name}/issues?per_page=1`).catch(rethrow);
  // An empty repository has no commit to ask about.
  await octokit.request(`GET /repos/${name}/commits/HEAD/check-runs?per_page=1`).catch((error) => {
    if (statusOf(error) === 403) throw new Problem("The token can't read its checks. Use a classic one, or an App.");
  });
}

function commentChannel(account: Account, apiUrl: string): Channel {
  function issueFor(thread: string) {
    const issue = issueOf(thread);
    if (!issue) throw new Refusal("It is no issue or pull request.");
    return { issue, repository: `${issue.owner}/${issue.repo}` };
  }
  return {
    gapMs: 1000,
    keepsOwnLimits: true,
    async send({ thread, text, key }) {
      const { issue, repository } = issueFor(thread);
      const body = `${forGitHub(text)}\n\n${markOf(key)}`;
      await account
        .clientFor(repository)
        .issues.createComment({ ...issue, body })
        .catch(rethrow);
    },
    async wasSent({ thread, key, createdAt }) {
      const { issue, repository } = issueFor(thread);
      const query = { since: sinceOf(createdAt - SKEW_MS) };
      const comments = await createReader(account, apiUrl)
        .list(repository, `issues/${issue.issue_number}/comments`, { query })
        .catch(rethrow);
      return comments.some(({ body }) => String(body).includes(markOf(key)));
    },
  };
}
