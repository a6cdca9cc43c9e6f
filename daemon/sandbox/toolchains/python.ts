/** pip, uv and pyenv. */
import { join } from "node:path";
import { parse, stringify } from "smol-toml";
import { publicAddress, publicAddresses } from "../../processes/registry-variables.ts";
import { applicationSettings, configHome, inHome } from "./owner-folders.ts";
import { listOf, parsed, type Setup, type Sources, stringOf, type Table, tableOf } from "./setup.ts";

/** A value continues on the indented lines that follow. */
const PIP_SETTING = /^((?:extra[-_])?index[-_]url|trusted[-_]host)[ \t]*[=:](.*(?:\r?\n[ \t]+\S.*)*)/gm;
const HOST = /^[\w.[\]:-]+$/;

export function pipSetup({ read, share }: Sources): Setup {
  const files = [
    inHome(".pip/pip.conf"),
    ...[configHome(), applicationSettings()].map((at) => join(at, "pip/pip.conf")),
  ];
  const settings = new Map<string, string>();
  for (const [, key = "", value = ""] of files.map(read).join("\n").matchAll(PIP_SETTING)) {
    const kept = key.startsWith("trusted") ? hostsIn(value.split(/\s+/)).join(" ") : publicAddresses(value);
    if (kept) settings.set(key.replaceAll("_", "-"), kept);
  }
  const lines = [...settings].map(([key, value]) => `${key} = ${value}\n`);
  const file = lines.length > 0 ? join(share("pip.conf", `[global]\n${lines.join("")}`).path, "pip.conf") : undefined;
  return { variables: { PIP_CONFIG_FILE: file, PIP_DISABLE_PIP_VERSION_CHECK: "1" } };
}

/** After `pip install`, pyenv writes its shims again. They are read-only, so a good install would end as a failure. */
export function pyenvSetup({ share }: Sources): Setup {
  const hook = "pyenv-rehash() { :; }\nexport -f pyenv-rehash\n";
  return { variables: { PYENV_HOOK_PATH: share("exec/no-rehash.bash", hook).path } };
}

export function uvSetup({ read, share }: Sources): Setup {
  const owners = parsed(parse, read(join(configHome(), "uv/uv.toml")));
  const settings = {
    ...oldStyleIndexes(owners),
    index: unlessEmpty(listOf(owners.index).map(tableOf).flatMap(uvIndex)),
    "allow-insecure-host": unlessEmpty(hostsIn(listOf(owners["allow-insecure-host"]))),
    "python-install-mirror": publicAddress(owners["python-install-mirror"]),
    pip: oldStyleIndexes(tableOf(owners.pip)),
  };
  // The cache and the project are on different mounts, and uv would warn each time that it can't link between them.
  const variables = { UV_LINK_MODE: "copy" };
  if (!JSON.stringify(settings).includes("://")) return { variables };
  // Installed as system settings, these yield to a project's own. UV_CONFIG_FILE and UV_INDEX would override them.
  return { variables: { ...variables, XDG_CONFIG_DIRS: `${share("uv/uv.toml", stringify(settings)).path}:/etc/xdg` } };
}

function uvIndex({ name, url, default: isDefault, explicit, format }: Table): Table[] {
  const address = publicAddress(url);
  const flags = { default: isDefault === true, explicit: explicit === true };
  return address ? [{ name: stringOf(name), url: address, format: stringOf(format), ...flags }] : [];
}

const oldStyleIndexes = (table: Table) => ({
  "index-url": publicAddress(table["index-url"]),
  "extra-index-url": unlessEmpty(listOf(table["extra-index-url"]).flatMap((url) => publicAddress(url) ?? [])),
});

const hostsIn = (words: unknown[]) => words.filter((word) => HOST.test(stringOf(word) ?? ""));
const unlessEmpty = <Item>(list: Item[]) => (list.length > 0 ? list : undefined);
