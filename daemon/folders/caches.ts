import { existsSync } from "node:fs";
import { type Name, parentOf, pathOf } from "./file-names.ts";

const CACHE_NAMES = new Set([
  ...["node_modules", "bower_components", ".pnpm-store", ".yarn", ".npm", ".next", ".nuxt", ".svelte-kit", ".turbo"],
  ...[".parcel-cache", ".vite", ".eslintcache", ".nyc_output", ".cache", ".gradle", ".kotlin", ".bundle", ".terraform"],
  ...["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".coverage"],
  ...[".venv", ".DS_Store"],
]);
const CACHE_ENDINGS = /\.(pyc|pyo|tsbuildinfo|egg-info|class|o)$/;
/** A folder that holds one of these is a cache, or a Python environment. */
const MARKS = ["CACHEDIR.TAG", "pyvenv.cfg"];
/** Folders that a build tool owns, each with the file beside it that shows the tool. */
const BUILD_FOLDERS: [string, string[]][] = [
  ["target", ["pom.xml", "Cargo.toml"]],
  ["build", ["build.gradle", "build.gradle.kts"]],
  ["vendor", ["go.mod", "composer.json", "Gemfile"]],
];

/** Whether an ignored file or folder is a cache or a dependency, which tools make again. It is nobody's product. */
export function isCache(top: string, name: Name): boolean {
  const last = name.slice(name.lastIndexOf("/") + 1);
  const has = (folder: Name, file: string) => existsSync(pathOf(top, folder ? `${folder}/${file}` : file));
  return (
    CACHE_NAMES.has(last) ||
    CACHE_ENDINGS.test(last) ||
    MARKS.some((mark) => has(name, mark)) ||
    BUILD_FOLDERS.some(([folder, marks]) => folder === last && marks.some((mark) => has(parentOf(name), mark)))
  );
}
