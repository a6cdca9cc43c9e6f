/** Maven's settings.xml: the proxy, and the owner's mirrors and repositories. `<servers>` holds passwords and stays out. */
import { publicAddress } from "../../processes/registry-variables.ts";
import { inHome } from "./owner-folders.ts";
import type { Setup, Sources } from "./setup.ts";

/** The JVM's home folder, in the cache. Maven finds its settings and its downloads under it. */
export const JVM_HOME = "jvm";

/** Maps each element that is copied to the child elements that it may keep. An element with no entry holds text. */
const REPOSITORY = ["id", "url", "layout", "releases", "snapshots"];
const POLICY = ["enabled", "updatePolicy", "checksumPolicy"];
const COPIED: Record<string, string[]> = {
  settings: ["mirrors", "profiles", "activeProfiles"],
  mirrors: ["mirror"],
  mirror: ["id", "url", "mirrorOf", "blocked"],
  profiles: ["profile"],
  profile: ["id", "activation", "repositories", "pluginRepositories"],
  activation: ["activeByDefault", "jdk"],
  repositories: ["repository"],
  pluginRepositories: ["pluginRepository"],
  repository: REPOSITORY,
  pluginRepository: REPOSITORY,
  releases: POLICY,
  snapshots: POLICY,
  activeProfiles: ["activeProfile"],
};

export async function mavenSetup({ read, proxyPort }: Sources): Promise<Setup> {
  if (proxyPort === undefined) return {};
  const text = read(inHome(".m2/settings.xml"));
  // Maven reads the port as a number before it fills in variables, so the port is written out.
  const proxy = `<id>farhand</id><host>127.0.0.1</host><port>${proxyPort}</port>
    <username>job</username><password>\${env.JOB_PROXY_KEY}</password>`;
  const settings = `<!-- Farhand writes this file before each job. -->
<settings>
  <proxies><proxy>${proxy}</proxy></proxies>
  ${text && (await publicPartOf(text))}
</settings>
`;
  return { cacheFiles: { [`${JVM_HOME}/.m2/settings.xml`]: settings } };
}

async function publicPartOf(xml: string): Promise<string> {
  const { parseDocument, DomUtils } = await import("htmlparser2");
  const elementsOf = (parent: ReturnType<typeof parseDocument>["children"]) => parent.filter(DomUtils.isTag);
  type Element = ReturnType<typeof elementsOf>[number];

  function contentOf(element: Element): string | undefined {
    const names = COPIED[element.name];
    if (!names) {
      const text = DomUtils.textContent(element).trim();
      return (element.name === "url" ? publicAddress(text) : text)?.replace(
        /[&<>]/g,
        (sign) => `&#${sign.charCodeAt(0)};`,
      );
    }
    const children = elementsOf(element.children).filter(({ name }) => names.includes(name));
    const copies = children.map((child) => ({ name: child.name, content: contentOf(child) }));
    // Maven would refuse the whole file for one mirror with no address.
    if (names.includes("url") && !copies.some(({ name, content }) => name === "url" && content)) return undefined;
    return copies.map(({ name, content }) => (content ? `<${name}>${content}</${name}>` : "")).join("");
  }

  const root = elementsOf(parseDocument(xml, { xmlMode: true }).children).find(({ name }) => name === "settings");
  return (root && contentOf(root)) ?? "";
}
