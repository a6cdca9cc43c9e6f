/** The owner's init scripts are programs, and may hold passwords. So jobs get only the repositories that they name. */
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { publicAddress } from "../../processes/registry-variables.ts";
import { gradleHome } from "./owner-folders.ts";
import type { Setup, Sources } from "./setup.ts";

const MAX_SCRIPTS = 32;
const MAX_REPOSITORIES = 16;
const COMMENT = /^\s*\/\*[\s\S]*?\*\/|^\s*\/\/.*/gm;
/** As in `url "…"`, `url = uri("…")`, `maven("…")` and `def MIRROR_URL = "…"`. */
const REPOSITORY = /(?:url|maven|mirror|repo\w*)[\s=(]*(?:uri\s*\(\s*)?["'](https?:\/\/[^"'$\s]+)["']/gi;

const SCRIPT = `
// Gradle sends the proxy a password only if it is in a system property.
if (System.getProperty('http.proxyUser')) {
  ['http', 'https'].each { System.setProperty(it + '.proxyPassword', System.getenv('JOB_PROXY_KEY')) }
}

def putFirst = { repositories ->
  addresses.reverseEach { address ->
    def added = repositories.maven { it.url = address }
    if (added.hasProperty('allowInsecureProtocol')) added.allowInsecureProtocol = true
    repositories.remove(added)
    repositories.addFirst(added)
  }
}

if (addresses) {
  // A project that has repositories of its own no longer uses those of its settings file.
  def inSettings = false
  settingsEvaluated { settings ->
    def plugins = settings.pluginManagement.repositories
    if (plugins.empty) plugins.gradlePluginPortal()
    putFirst(plugins)
    def shared = settings.hasProperty('dependencyResolutionManagement') ? settings.dependencyResolutionManagement : null
    inSettings = shared != null && !shared.repositories.empty
    if (inSettings) putFirst(shared.repositories)
  }
  allprojects { project ->
    putFirst(project.buildscript.repositories)
    if (!inSettings) putFirst(project.repositories)
  }
}
`;

export function gradleSetup({ read }: Sources): Setup {
  const scripts = ["init.gradle", "init.gradle.kts", ...scriptsIn("init.d")].map((name) =>
    read(join(gradleHome(), name)),
  );
  const found = scripts.flatMap((script) => [...script.replace(COMMENT, "").matchAll(REPOSITORY)]);
  const addresses = [...new Set(found.flatMap(([, address]) => publicAddress(address) ?? []))];
  // The addresses need no escaping: the pattern matches no quote, and the URL parser turns a backslash into a slash.
  const list = addresses.slice(0, MAX_REPOSITORIES).map((address) => `'${address}'`);
  const header = `// Farhand writes this file before each job.\ndef addresses = [${list.join(", ")}]\n`;
  // A Gradle daemon would be stopped at the job's end, and the job's reason would complain of it.
  const variables = { GRADLE_OPTS: "-Dorg.gradle.daemon=false" };
  return { variables, gradleFiles: { "init.d/farhand.gradle": header + SCRIPT } };
}

function scriptsIn(folder: string): string[] {
  try {
    const names = readdirSync(join(gradleHome(), folder)).filter((name) => /\.gradle(\.kts)?$/.test(name));
    return names
      .sort()
      .slice(0, MAX_SCRIPTS)
      .map((name) => join(folder, name));
  } catch {
    // Most owners have no such folder.
    return [];
  }
}
