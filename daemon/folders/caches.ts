import { existsSync, readdirSync } from "node:fs";
import { type Name, parentOf, pathOf, statOf } from "./file-names.ts";

const CACHE_NAMES = new Set([
  ...["node_modules", "bower_components", ".pnpm-store", ".yarn", ".npm", ".next", ".nuxt", ".svelte-kit", ".turbo"],
  ...[".parcel-cache", ".vite", ".eslintcache", ".nyc_output", ".cache", ".gradle", ".kotlin", ".bundle", ".terraform"],
  ...["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".coverage"],
  ...[".venv", ".DS_Store"],
]);
/** These extensions mark a cache only on a file. A folder may well be called `history.class`. */
const COMPILED_FILE = /\.(pyc|pyo|tsbuildinfo|class|o)$/;
const ENVIRONMENT_PART = /^(pyvenv\.cfg|CACHEDIR\.TAG|\..*|bin|scripts|lib(64)?|include|share|etc|man)$/i;
/** Folders that a build tool owns, each with the sibling files that show the tool is in use. */
const BUILD_FOLDERS: [string, string[]][] = [
  ["target", ["pom.xml", "Cargo.toml"]],
  ["build", ["build.gradle", "build.gradle.kts"]],
  ["vendor", ["go.mod", "composer.json", "Gemfile"]],
];

/**
 * Whether an ignored file or folder is a cache or a dependency. Tools recreate these, so they aren't a task's output.
 */
export function isCache(top: string, name: Name): boolean {
  const last = name.slice(name.lastIndexOf("/") + 1);
  const has = (folder: Name, file: string) => existsSync(pathOf(top, folder ? `${folder}/${file}` : file));
  // `python -m venv .` turns the project's own folder into an environment, so pyvenv.cfg alone proves nothing.
  if (last !== ".venv" && has(name, "pyvenv.cfg")) return holdsOnlyEnvironment(pathOf(top, name));
  return (
    CACHE_NAMES.has(last) ||
    last.endsWith(".egg-info") ||
    (COMPILED_FILE.test(last) && !statOf(top, name)?.isDirectory()) ||
    has(name, "CACHEDIR.TAG") ||
    BUILD_FOLDERS.some(([folder, marks]) => folder === last && marks.some((mark) => has(parentOf(name), mark)))
  );
}

function holdsOnlyEnvironment(folder: string | Buffer): boolean {
  try {
    return readdirSync(folder).every((part) => ENVIRONMENT_PART.test(part));
  } catch {
    // The folder can't be listed, so don't assume that it is an environment.
    return false;
  }
}
