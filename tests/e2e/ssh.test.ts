import { readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Reach, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { has } from "../support/real-parts.ts";
import { canSandbox, startSandboxed } from "../support/sandboxed-machine.ts";
import { makeKey, startAgent, startSshd } from "../support/sshd.ts";

const USER = userInfo().username;
const COMMIT = "git commit -q --allow-empty -m work";

/** An owner whose checkout `shop` has a remote on a real sshd, by an alias, and whose known_hosts is hashed. */
async function startOwner() {
  const world = await startSandboxed({
    setUp: `mkdir ~/.ssh ~/.rustup ../server; git init -q --bare ../server/shop.git; git init -q -b main shop
      git config --global user.name Owner; git config --global user.email owner@example.com`,
  });
  const { machine, outside } = world;
  const server = join(machine.root, "server");
  const hostKey = makeKey(join(server, "host"));
  const port = await startSshd(server, join(server, "host"));
  outside(`printf 'Host work\n HostName 127.0.0.1\n Port ${port}\n User ${USER}\n' > ~/.ssh/config
    git -C shop remote add origin work:${server}/shop.git`);
  const cli = (...args) => machine.cli("ssh", ...args);
  return {
    ...world,
    server,
    port,
    knowServer: (key = hostKey) =>
      outside(`echo '[127.0.0.1]:${port} ${key}' > ~/.ssh/known_hosts; ssh-keygen -H -f ~/.ssh/known_hosts 2>&1`),
    authorise: (key) => writeFileSync(join(server, "authorized_keys"), key),
    cli,
    async grant(...args) {
      const { code, stdout, stderr } = await cli(...args);
      expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
      return stdout;
    },
    /** Runs a line as a job, where it must fail, and gives the reason. */
    async reasonOf(line, job = {}) {
      const { exitCode, reason } = await world.brain.ended(world.brain.offer("command", { line, ...job.fields }, job));
      expect(exitCode).not.toBe(0);
      return reason;
    },
  };
}

describe.skipIf(!canSandbox || !has("sshd"))("SSH in a job", () => {
  test("once the owner allows it, their jobs push and sign with a key that they can't read, and outsiders' don't", async () => {
    const { machine, brain, server, port, inside, outside, cli, grant, knowServer, authorise, reasonOf } =
      await startOwner();
    const keyFile = join(machine.workspace, "deploy [1]");
    const key = makeKey(keyFile);
    authorise(key);
    // Jobs can read that folder.
    makeKey(join(machine.userHome, ".rustup/key"));
    outside(`echo ' IdentityFile "${keyFile}"' >> ~/.ssh/config; git -C shop config commit.gpgsign true
      git -C shop config user.signingkey 0123456789ABCDEF`);

    // The owner signs with GPG, and has allowed nothing.
    expect(await inside(`cd shop; ${COMMIT}; git log --format=%G?; echo "[$SSH_AUTH_SOCK]"`)).toBe("N\n[]\n");
    expect(await reasonOf("git -C shop push origin main")).toMatch(/^Jobs have no SSH login.*ssh allow USER@work/);
    expect(await reasonOf(`cd shop; ${COMMIT} -S`)).toMatch(/farhand-daemon ssh sign/);
    expect((await cli("sign")).stderr).toMatch(/can't sign with GPG.*\n.*--key/);
    expect((await cli("allow", "github.com")).stderr).toContain("such as git@github.com");
    expect((await cli("allow", `${USER}@work`)).stderr).toContain(`known_hosts has no key for [127.0.0.1]:${port}`);
    expect((await cli("allow", "https://example.com/a")).stderr).toMatch(/is not an SSH address/);

    knowServer();
    expect(await grant("allow", `${USER}@work:acme/shop.git`)).toContain(`${USER}@work (127.0.0.1:${port})`);
    await grant("sign", "--key", keyFile);
    await inside(`cd shop; ${COMMIT}; git tag -s -m v1 v1; git verify-commit HEAD; git push -q origin main v1`);
    outside(`echo 'owner@example.com ${key}' > ../signers; cd ${server}/shop.git
      git -c gpg.ssh.allowedSignersFile=../../signers verify-commit main
      git -c gpg.ssh.allowedSignersFile=../../signers verify-tag v1`);
    expect(await inside(`cd /tmp; git init -q test; cd test; ${COMMIT}; git log --format=%G?`)).toBe("N\n");

    const secretLine = readFileSync(keyFile, "utf8").split("\n")[3];
    expect((await brain.run('cat deploy*; env; grep -rs "" /tmp ~ /run/farhand')).text).not.toContain(secretLine);
    expect(await reasonOf("cat 'deploy [1]'")).toMatch(/Denied by the sandbox/);
    expect(await reasonOf("git ls-remote git@unlisted.invalid:a")).toMatch(/^SSH works only .* only for .*@work\./);

    const outsider = { scope: "outsider", trust: Trust.OUTSIDER, reach: Reach.OWN_FOLDER_ONLY };
    const fields = { cwd: join(machine.home, "folders", "outsider") };
    outside(`mkdir -p '${fields.cwd}'`);
    const socket = (await inside("echo -n $SSH_AUTH_SOCK")).replace(/[^/]+$/, "");
    expect(await inside(`echo "[$SSH_AUTH_SOCK]"; test ! -e ${socket}`, fields, outsider)).toBe("[]\n");
    expect(await reasonOf("git ls-remote work:shop.git", { ...outsider, fields })).toMatch(
      /outsider's word never gets/,
    );

    const { items } = JSON.parse((await machine.cli("audit", "--json")).stdout);
    expect(items.filter(({ kind }) => kind === "ssh").map(({ use }) => use)).toEqual([
      "signature",
      "signature",
      "login",
    ]);
    await inside("test -r ~/.rustup/key");
    await grant("sign", "--key", "~/.rustup/key");
    expect(await reasonOf("cat ~/.rustup/key")).toMatch(/Denied by the sandbox/);

    await grant("remove", "work");
    await grant("sign", "--off");
    expect(JSON.parse(await grant("list", "--json")).items).toEqual([]);
    expect(await reasonOf(`cd shop; ${COMMIT} && git push origin main`)).toMatch(/^Jobs have no SSH login/);
  });

  test("a key with a passphrase works through the owner's agent, which the daemon didn't inherit and which may move", async () => {
    const { machine, server, port, inside, outside, cli, grant, knowServer, authorise, reasonOf } = await startOwner();
    const key = makeKey(join(machine.userHome, ".ssh/id_ed25519"), { passphrase: "open sesame" });
    const remote = `ssh://${USER}@127.0.0.1:${port}${server}/shop.git`;
    authorise(key);
    knowServer();
    expect((await cli("allow", remote)).stderr).toMatch(
      /locked until your agent holds it.*\nUnlock one with `ssh-add`/,
    );

    const unlockIn = async (socket) => {
      const stop = await startAgent(socket);
      outside(`printf '#!/bin/sh\necho open sesame' > ../ask; chmod +x ../ask
        SSH_AUTH_SOCK=${socket} SSH_ASKPASS=../ask SSH_ASKPASS_REQUIRE=force ssh-add ~/.ssh/id_ed25519`);
      return stop;
    };
    const [first, second] = [join(machine.root, "first"), join(machine.root, "second")];
    const stopFirst = await unlockIn(first);
    // As 1Password sets them.
    outside(`printf 'Host *\n IdentityAgent "${first}"\n' >> ~/.ssh/config; git config --global commit.gpgsign true
      git config --global gpg.format ssh; git config --global user.signingkey '${key}'
      git -C shop config gpg.ssh.program /opt/1Password/op-ssh-sign`);
    await grant("allow", remote);
    await grant("sign");
    const work = `cd shop; ${COMMIT} && git verify-commit HEAD && git push -q ${remote} main`;
    await inside(work);

    await stopFirst();
    expect(await reasonOf(work)).toMatch(/^Farhand's SSH agent refused: .*can't be reached.*farhand-daemon ssh agent/);
    await unlockIn(second);
    await grant("agent", second);
    // A secret that covers every port of the host doesn't get in the way.
    writeFileSync(join(machine.root, "secrets"), "TOKEN=a-token-value");
    await machine.cli("secret", "import", join(machine.root, "secrets"), "--host", "127.0.0.1", "--store", "file");
    await inside(work, { secrets: ["TOKEN"] });

    knowServer(makeKey(join(server, "former")));
    await grant("allow", remote, "--agent", second);
    expect(await reasonOf(work)).toMatch(/^The SSH server's key is not the one that the owner knew/);
  });
});
