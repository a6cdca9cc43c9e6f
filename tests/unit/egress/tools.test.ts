import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { has } from "../../support/real-parts.ts";
import { startGitHost, startHost } from "../../support/test-host.ts";
import { scratchFolder } from "../daemon/scratch.ts";
import { STARS, startEgress, VALUE } from "./rig.ts";

const COMMIT =
  "git init -q shop; cd shop; head -c 3000000 /dev/urandom > big; git add big; git -c user.name=A -c user.email=a@b commit -qm one";

async function jobFor(host) {
  const rig = await startEgress({ secrets: { TOKEN: { hosts: [host] } } });
  return { ...(await rig.admit(["TOKEN"])), folder: rig.folder };
}

test.skipIf(!has("git"))(
  "git pushes and clones with the secret, SSH remotes too, and saves no credential",
  async () => {
    const host = await startGitHost(scratchFolder(), VALUE);
    const job = await jobFor(`localhost:${host.port}`);
    const remotes = {
      https: `https://localhost:${host.port}/acme/shop.git`,
      scp: "git@localhost:acme/shop.git",
      ssh: "ssh://git@localhost/acme/shop.git",
    };
    const pushes = Object.entries(remotes).map(
      ([name, url]) => `git remote add ${name} ${url}; git push -q ${name} HEAD:refs/heads/${name}`,
    );
    // Were a remote not rewritten, git would fail here rather than dial the machine's own SSH port.
    const setUp = "export GIT_SSH_COMMAND=false; git config --global credential.helper store";

    const output = await job.sh(
      `${setUp}; ${COMMIT}; ${pushes.join("; ")}; git clone -qb scp ${remotes.scp} copy; cmp big copy/big; ls -A ~`,
    );

    expect(output).toBe(".gitconfig\nhost.pem\nshop\nstate\n");
    expect(host.branches()).toEqual(["https", "scp", "ssh"]);
    expect(readFileSync(join(job.folder, "shop/.git/config"), "utf8")).toContain(`url = ${remotes.scp}`);
  },
);

test.skipIf(!has("git"))(
  "a host with no port gives git its secret on any port, under the URL's own user name",
  async () => {
    const job = await jobFor("api.test");
    const fill = (url) => job.sh(`echo url=${url} | GIT_TERMINAL_PROMPT=0 git credential fill`);
    expect(await fill("https://bob@api.test:8443/a")).toContain(`username=bob\npassword=${job.env.TOKEN}`);
    expect(await fill("https://api.test.other.test/a")).not.toContain(job.env.TOKEN);
  },
);

test("npm sends its registry the secret", async () => {
  const host = await startHost(({ headers }, response) =>
    response.end(JSON.stringify({ username: headers.authorization })),
  );
  const job = await jobFor(`api.test:${host.port}`);
  expect(await job.sh(`sh -c 'npm whoami --no-update-notifier --registry https://api.test:${host.port}'`)).toBe(
    `Bearer ${STARS}\n`,
  );
  expect(host.seen[0].headers.authorization).toBe(`Bearer ${VALUE}`);
});

test.skipIf(!has("python3"))("Python trusts the proxy, even with strict verification", async () => {
  const host = await startHost(({ headers }, response) => response.end(headers.authorization));
  const job = await jobFor(`127.0.0.1:${host.port}`);
  const script = `
import os, ssl, urllib.request as web
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
request = web.Request("https://127.0.0.1:${host.port}", headers={"Authorization": "token " + os.environ["TOKEN"]})
print(web.urlopen(request, context=context).read().decode())`;
  expect(await job.sh(`python3 -c '${script}'`)).toBe(`token ${STARS}\n`);
  expect(host.seen[0].headers.authorization).toBe(`token ${VALUE}`);
});
