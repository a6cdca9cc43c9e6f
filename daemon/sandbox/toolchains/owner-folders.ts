/** Where the owner's tools keep their settings and downloads. */
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";

export const inHome = (path: string) => join(homedir(), path);

/** The folder that a variable of the owner's names, or else the usual one. */
function chosen(variable: string, usual: string): string {
  const folder = process.env[variable];
  return folder && isAbsolute(folder) ? folder : usual;
}

const onMacos = (folder: string) => (process.platform === "darwin" ? inHome(folder) : undefined);
const dataHome = () => chosen("XDG_DATA_HOME", inHome(".local/share"));

export const configHome = () => chosen("XDG_CONFIG_HOME", inHome(".config"));
export const applicationSettings = () => onMacos("Library/Application Support") ?? configHome();
export const cargoHome = () => chosen("CARGO_HOME", inHome(".cargo"));
export const gradleHome = () => chosen("GRADLE_USER_HOME", inHome(".gradle"));
export const pnpmHome = () => chosen("PNPM_HOME", onMacos("Library/pnpm") ?? join(dataHome(), "pnpm"));
export const pnpmSettings = () => onMacos("Library/Preferences/pnpm") ?? join(configHome(), "pnpm");
export const uvPythons = () => chosen("UV_PYTHON_INSTALL_DIR", join(dataHome(), "uv/python"));
export const corepackHome = () =>
  chosen("COREPACK_HOME", join(chosen("XDG_CACHE_HOME", inHome(".cache")), "node/corepack"));
