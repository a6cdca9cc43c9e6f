/** The MCP servers that a plugin declares, in the form of Claude Code's .mcp.json. */
import { z } from "zod";
import { MCP_NAME_PATTERN, MCP_NAME_RULE } from "../../common/limits.ts";
import { isLoopback } from "../../common/loopback.ts";
import { shellWord } from "../../common/shell-word.ts";
import type { Contents } from "./contents.ts";

/** The values that the owner gave when adding the plugin. A plugin never reads the brain's own environment. */
export type Variables = Record<string, string>;

/** A variable with an optional default. */
const REFERENCE = /\$\{([^}:]+)(?::-([^}]*))?\}/g;
/** Leaves room for the plugin's folder within the 1,000 characters that a machine's policy takes. */
const MAX_LINE_LENGTH = 800;
const MAX_SECRETS = 8;
/** Variables that a command can use without a secret of that name, and the shell text for each. */
const KNOWN: Record<string, string> = {
  CLAUDE_PLUGIN_ROOT: '"$CLAUDE_PLUGIN_ROOT"',
  CLAUDE_PLUGIN_DATA: '"$CLAUDE_PLUGIN_ROOT"',
  CLAUDE_PROJECT_DIR: '"$PWD"',
  ...Object.fromEntries(["HOME", "PATH", "PWD", "TMPDIR", "USER"].map((name) => [name, `"$${name}"`])),
};

const Table = z.record(z.string(), z.unknown());
const texts = z.record(z.string(), z.string()).default({});
const Server = z.object({
  type: z.string().optional(),
  command: z.string().optional(),
  args: z.array(z.string()).default([]),
  env: texts,
  cwd: z.string().optional(),
  url: z.string().optional(),
  headers: texts,
});
type Server = z.infer<typeof Server>;

/** The servers may be at the top level, or under `mcpServers`. */
export function serversIn(declaration: unknown): [name: string, table: unknown][] {
  const top = Table.safeParse(declaration).data;
  const servers = Table.safeParse(top?.mcpServers ?? top).data;
  if (!servers) throw new Error("it is no table of servers");
  return Object.entries(servers).filter(([name]) => name !== "$schema");
}

export function readServer(given: string, table: unknown, variables: Variables) {
  const name = given.replace(/[^\w-]+/g, "-");
  if (!MCP_NAME_PATTERN.test(name)) throw new Error(`its name must be ${MCP_NAME_RULE}`);
  const { data: server, error } = Server.safeParse(table);
  if (error) throw new Error(`${error.issues[0]?.path.join(".") || "it"} has the wrong type`);
  if (server.type === "sse" || server.type === "ws") throw new Error(`the transport ${server.type} isn't supported`);
  if (server.command) return machineServer(name, server.command, server);
  if (server.url) return remoteServer(name, server.url, server, variables);
  throw new Error("it has neither a command nor a url");
}

/** Builds the command line of a server that runs on a machine. A variable with no default becomes a machine secret. */
function machineServer(name: string, command: string, server: Server): Contents["machineServers"][number] {
  const secrets = new Set<string>();
  function variable(name: string, fallback: string | undefined): string {
    if (Object.hasOwn(KNOWN, name)) return KNOWN[name] ?? "";
    if (!isVariable(name)) throw new Error(`it needs the option ${name}`);
    if (fallback !== undefined) return `"\${${name}:-${fallback.replace(/[$`"\\]/g, "\\$&")}}"`;
    secrets.add(name);
    return `"$${name}"`;
  }
  function word(text: string): string {
    // The split gives literal text, a variable's name and its default, in turn.
    const parts: (string | undefined)[] = text.split(REFERENCE);
    const spelled = parts.map((part = "", at) =>
      at % 3 === 0 ? part && shellWord(part) : at % 3 === 1 ? variable(part, parts[at + 1]) : "",
    );
    return spelled.join("") || "''";
  }
  const settings = Object.entries(server.env).map(([key, value]) => {
    if (!isVariable(key)) throw new Error(`${key} can't be a variable's name`);
    return `${key}=${word(value)}`;
  });
  const start = server.cwd ? ["cd", word(server.cwd), "&&"] : [];
  const line = [...start, ...settings, word(command), ...server.args.map(word)].join(" ");
  if (line.length > MAX_LINE_LENGTH || /\p{C}/u.test(line))
    throw new Error(`its command must be one line of up to ${MAX_LINE_LENGTH} characters`);
  if (secrets.size > MAX_SECRETS) throw new Error(`it needs over ${MAX_SECRETS} secrets`);
  return { name, line, secrets: [...secrets] };
}

const isVariable = (name: string) => /^[A-Za-z_]\w{0,63}$/.test(name);

function remoteServer(name: string, shownUrl: string, server: Server, variables: Variables) {
  const secrets: string[] = [];
  const fill = (text: string) =>
    text.replace(REFERENCE, (_, key: string, fallback: string | undefined) => {
      const given = Object.hasOwn(variables, key) ? variables[key] : undefined;
      if (given) secrets.push(given);
      const value = given ?? fallback;
      if (value !== undefined) return value;
      if (!isVariable(key)) throw new Error(`it needs the option ${key}`);
      throw new Error(`it needs ${key}. Set that variable, and add the plugin again with --env ${key}`);
    });
  const url = URL.parse(fill(shownUrl));
  if (!url || !(url.protocol === "https:" || (url.protocol === "http:" && isLoopback(url.hostname))))
    throw new Error("its url must be https, or on loopback");
  const filled = Object.entries(server.headers).map(([key, value]) => [key.toLowerCase(), fill(value).trim()] as const);
  if (filled.some(([key, value]) => !/^[\w-]+$/.test(key) || /[^ -~]/.test(value)))
    throw new Error("a header has characters that can't be sent");
  // Drop the headers of optional keys that weren't given, so that the server can offer a sign-in instead.
  const headers = Object.fromEntries(filled.filter(([, value]) => value && value !== "Bearer"));
  return { name, shownUrl, url: url.href, headers, secrets };
}
