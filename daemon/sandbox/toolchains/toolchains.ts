import { createHash } from "node:crypto";
import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { expandHome } from "../../policy/policy.ts";
import type { Profile } from "../../policy/profile.ts";
import { contains } from "../../policy/real-path.ts";
import { textOf } from "../../policy/small-file.ts";
import { trace } from "../../policy/trace.ts";
import { javaOptions } from "../../processes/java-options.ts";
import { registryVariables } from "../../processes/registry-variables.ts";
import { type Place, ruleAt, type View } from "../view/view.ts";
import { restoreCacheFiles } from "./cache-files.ts";
import { cargoSetup } from "./cargo.ts";
import { goSetup } from "./go.ts";
import { gradleSetup } from "./gradle.ts";
import { FIRST_GRADLE_HOME } from "./gradle-homes.ts";
import { JVM_HOME, mavenSetup } from "./maven.ts";
import { npmSetup } from "./npm.ts";
import { linkOwnerDownloads } from "./owner-downloads.ts";
import { inHome } from "./owner-folders.ts";
import { mayCoverInWorkspace, ownerStores } from "./pnpm-store.ts";
import { pipSetup, pyenvSetup, uvSetup } from "./python.ts";
import type { Setup, Sources } from "./setup.ts";
import { yarnBerrySetup } from "./yarn-berry.ts";

const SETUPS = [npmSetup, yarnBerrySetup, pipSetup, pyenvSetup, uvSetup, cargoSetup, goSetup, mavenSetup, gradleSetup];
/** How soon a toolchain that the owner has just downloaded is noticed. */
const FRESH_MS = 30_000;
const MAX_CACHES_REMEMBERED = 64;
const OWN_PNPM_STORE = "/run/farhand/pnpm-store";

interface Request {
  cwd: string;
  profile: Profile;
  view: View;
  /** Undefined for a job that may write only `tmp`, which then holds its cache. */
  cache: Place | undefined;
  tmp: Place;
  /** Relative to the cache. */
  gradleHome: string;
  proxyPort: number | undefined;
}

interface Reading {
  setups: Promise<Setup[]>;
  until: number;
  /** When each file that was read had last changed. */
  stamps: Map<string, number | undefined>;
  /** The caches that have been given links to the owner's downloads, by their Gradle homes. */
  linked: Set<string>;
}

/** Points each job's package managers at the owner's registries, and at a cache of Farhand's own. */
export class Toolchains {
  readonly #settings: Place;
  readonly #userHome = trace(homedir()).real;
  /** Keyed by the proxy's port, which is the same for all of a keeper's jobs that have a network. */
  readonly #readings = new Map<number | undefined, Reading>();

  constructor(settings: Place) {
    this.#settings = settings;
  }

  /** The variables include the profile's, and the places include the cache. */
  async prepare(request: Request): Promise<{ variables: Record<string, string>; places: Place[] }> {
    const { profile, tmp, gradleHome, proxyPort } = request;
    const cache = request.cache ?? { ...tmp, source: join(tmp.source, ".cache"), path: join(tmp.path, ".cache") };
    const { setups: reading, linked } = this.#reading(proxyPort);
    const ofProfile = withCache(profile.environment, cache.path);
    if (ofProfile.GRADLE_USER_HOME === join(cache.path, FIRST_GRADLE_HOME)) {
      ofProfile.GRADLE_USER_HOME = join(cache.path, gradleHome);
    }
    const setups: Setup[] = [...(await reading), this.#pnpmSetup(request), { variables: ofProfile }];
    setups.push(javaSetup(request, cache, ofProfile));
    const gradleFolder = join(cache.source, gradleHome);
    for (const { cacheFiles = {}, gradleFiles = {} } of setups) {
      restoreCacheFiles(cache.source, cacheFiles);
      restoreCacheFiles(gradleFolder, gradleFiles);
    }
    if (!linked.has(gradleFolder)) linkOwnerDownloads(cache.source, gradleHome);
    if (linked.size < MAX_CACHES_REMEMBERED) linked.add(gradleFolder);
    const variables = setups.flatMap((setup) => Object.entries(setup.variables ?? {}));
    return {
      variables: Object.fromEntries(variables.flatMap(([name, value]) => (value === undefined ? [] : [[name, value]]))),
      places: [...(request.cache ? [cache] : []), ...setups.flatMap(({ mounts = [] }) => mounts)],
    };
  }

  #reading(proxyPort: number | undefined): Reading {
    const known = this.#readings.get(proxyPort);
    const isFresh = known && performance.now() < known.until;
    if (isFresh && [...known.stamps].every(([path, stamp]) => stampOf(path) === stamp)) return known;
    const stamps: Reading["stamps"] = new Map();
    const sources: Sources = {
      read(path) {
        stamps.set(path, stampOf(path));
        return textOf(path);
      },
      share: (name, content) => this.#share(name, content),
      variables: registryVariables(process.env),
      proxyPort,
    };
    const setups = Promise.all([{ variables: sources.variables }, ...SETUPS.map((setUp) => setUp(sources))]);
    setups.catch(() => this.#readings.delete(proxyPort));
    const reading = { setups, until: performance.now() + FRESH_MS, stamps, linked: new Set<string>() };
    this.#readings.set(proxyPort, reading);
    return reading;
  }

  /** On macOS nothing can be mounted, and pnpm keeps its store in PNPM_HOME. */
  #pnpmSetup({ cwd, view, cache }: Request): Setup {
    if (!cache || process.platform !== "linux") return {};
    // The store lies beside the cache. Inside it, a job could swap the folder for a link and get anything mounted.
    const pnpmStore = `${cache.source}-pnpm`;
    mkdirSync(pnpmStore, { recursive: true, mode: 0o700 });
    const canCover = (store: string) =>
      isClearOfRules(store, view) && (ruleAt(view.rules, store)?.access !== "write" || mayCoverInWorkspace(store));
    const store = ownerStores(cwd, textOf).find(canCover) ?? OWN_PNPM_STORE;
    // pnpm 10 shares its variables with npm, which warns of unknown ones at every start. So it gets a file if it can.
    const path = join(this.#userHome, ".config/pnpm");
    const settings = { ...this.#share("rc", `store-dir=${JSON.stringify(store)}\n`), path };
    const isFree = isClearOfRules(path, view) && (ruleAt(view.rules, path)?.access ?? "hidden") === "hidden";
    return {
      variables: { pnpm_config_store_dir: store, ...(!isFree && { npm_config_store_dir: store }) },
      mounts: [{ source: pnpmStore, path: store, access: "write" }, ...(isFree ? [settings] : [])],
    };
  }

  /** The folder is named after the content, so that no running job's file ever changes. */
  #share(name: string, content: string): Place {
    const folder = createHash("sha256").update(`${name}\0${content}`).digest("hex").slice(0, 16);
    const file = join(this.#settings.source, folder, name);
    if (!existsSync(file)) {
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, content);
    }
    return { source: join(this.#settings.source, folder), path: join(this.#settings.path, folder), access: "read" };
  }
}

/** The JVM ignores HOME and TMPDIR. */
function javaSetup({ profile, tmp }: Request, cache: Place, ofProfile: Record<string, string>): Setup {
  const ownersRepository = inHome(".m2/repository");
  const isGranted = profile.write.some((path) => contains(expandHome(path), ownersRepository));
  const options = javaOptions({
    "user.home": join(cache.path, JVM_HOME),
    ...(tmp.path !== "/tmp" && { "java.io.tmpdir": tmp.path }),
    ...(isGranted && { "maven.repo.local": ownersRepository }),
  });
  return { variables: { JAVA_TOOL_OPTIONS: `${options} ${ofProfile.JAVA_TOOL_OPTIONS ?? ""}`.trim() } };
}

function withCache(variables: Record<string, string>, cache: string): Record<string, string> {
  return Object.fromEntries(Object.entries(variables).map(([name, text]) => [name, text.split("{cache}").join(cache)]));
}

/** Whether a mount at `path` would cover nothing that the view grants or hides, and would involve no link. */
function isClearOfRules(path: string, { rules, links }: View): boolean {
  const isWithin = (inner: string, outer: string) => `${inner}/`.startsWith(`${outer}/`);
  if ([...rules.keys()].some((other) => isWithin(other, path))) return false;
  return !links.some((link) => isWithin(link.path, path) || isWithin(path, link.path));
}

function stampOf(path: string): number | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false })?.ctimeMs;
  } catch {
    // A file that can't be looked at can't be read either.
    return undefined;
  }
}
