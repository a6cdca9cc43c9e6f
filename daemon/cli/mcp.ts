import { MCP_NAME_PATTERN, MCP_NAME_RULE } from "../../common/limits.ts";
import { Problem } from "../../common/problem.ts";
import { makeStateFolder, statePaths } from "../jobs/state-folder.ts";
import { readPolicy } from "../policy/policy.ts";
import { draftPolicy } from "../policy/policy-text.ts";

export function addMcpServer(name: string, command: string, { secret: secrets = [] }: { secret?: string[] }): void {
  if (!MCP_NAME_PATTERN.test(name)) throw new Problem(`A server's name must be ${MCP_NAME_RULE}.`);
  const paths = statePaths();
  makeStateFolder(paths);
  const { policy, save } = draftPolicy(paths.policy, { setMcpServer: { name, command, secrets } });
  save();
  console.log(`Workers may now run the MCP server ${name} here, in their tasks' sandboxes.`);
  for (const missing of secrets.filter((secret) => !Object.hasOwn(policy.secrets, secret)))
    console.log(`It needs a secret first: farhand-daemon secret set ${missing} --host HOST`);
}

export function removeMcpServer(name: string): void {
  const { policy } = statePaths();
  const names = readPolicy(policy)?.mcpServers.map((server) => server.name) ?? [];
  if (!names.includes(name))
    throw new Problem(`This machine has no MCP server "${name}". It has: ${names.join(", ") || "none"}.`);
  draftPolicy(policy, { removeMcpServer: name }).save();
  console.log(`Removed ${name}. Where it is running, it ends with its task.`);
}
