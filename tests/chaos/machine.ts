/** What each machine of the run has: a secret, a repository with its owner's unfinished work, and a ledger for clones. */

import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PROGRAMS } from "../support/programs.ts";

export const DRAFT = "first\nthe owner's unfinished work\n";

export const inShop = ({ workspace, env }, line) =>
  execFileSync("sh", ["-ec", line], { cwd: join(workspace, "shop"), env, encoding: "utf8" });

/** Options for a machine whose workspace and state share a small disk. The run must have a mount namespace of its own. */
export const ON_SMALL_DISK = {
  layout: { workspace: "disk/work", home: "disk/state" },
  install(root) {
    execFileSync("mount", ["-t", "tmpfs", "-o", "size=400m", "small", join(root, "disk")]);
    mkdirSync(join(root, "disk", "work"));
    return PROGRAMS;
  },
};

export const dropSmallDisk = ({ root }) => execFileSync("umount", ["--lazy", join(root, "disk")]);

export async function furnish(machine, { secret, secretPort }) {
  const args = ["secret", "set", "TOKEN", "--host", `localhost:${secretPort}`, "--store", "file"];
  await machine.start("farhand-daemon", args, { input: secret }).finished;

  const [shop, shared, profiles] = [
    join(machine.workspace, "shop"),
    join(machine.root, "shared"),
    join(machine.home, "profiles"),
  ];
  for (const folder of [shop, shared, profiles]) mkdirSync(folder);
  inShop(
    machine,
    `git init -q -b main; git config user.name Owner; git config user.email owner@example.invalid
    echo first > draft; git add draft; git commit -qm first`,
  );
  writeFileSync(join(shop, "draft"), DRAFT);

  // What a clone's job writes in the workspace stays in the clone, so its ledger lies outside.
  writeFileSync(
    join(profiles, "chaos.toml"),
    `write = [${JSON.stringify(shared)}]\n[environment]\nLEDGER = ${JSON.stringify(join(shared, "ledger"))}\n`,
  );
  const policy = join(machine.home, "policy.toml");
  writeFileSync(
    policy,
    readFileSync(policy, "utf8").replace('profile = "workspace"', 'profile = "chaos"\nmax_memory_mb = 100'),
  );
}
