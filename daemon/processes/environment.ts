import { registryVariables } from "./registry-variables.ts";

type Environment = Record<string, string>;

/** The allowlist of variables that a keeper or a job inherits. A denylist would miss some new tool's token. */
const INHERITED = new Set(
  [
    "HOME USER LOGNAME SHELL PATH LANG LANGUAGE TZ TMPDIR",
    "LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME",
    "XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR SSH_AUTH_SOCK DBUS_SESSION_BUS_ADDRESS",
    "HTTP_PROXY HTTPS_PROXY NO_PROXY SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS",
    "GIT_CONFIG_SYSTEM GIT_CONFIG_GLOBAL",
    "CARGO_HOME RUSTUP_HOME GOPATH GOROOT JAVA_HOME NVM_DIR PYENV_ROOT",
    "COREPACK_HOME GRADLE_USER_HOME PNPM_HOME SDKMAN_DIR UV_PYTHON_INSTALL_DIR",
    "APPDATA LOCALAPPDATA COMSPEC HOMEDRIVE HOMEPATH PATHEXT PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86)",
    "SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE WINDIR",
    // Makefiles detect Windows by OS. Compilers and installers use the rest to find their files.
    "OS PROCESSOR_ARCHITECTURE NUMBER_OF_PROCESSORS COMPUTERNAME USERDOMAIN ALLUSERSPROFILE PUBLIC",
    "PROGRAMW6432 COMMONPROGRAMFILES COMMONPROGRAMFILES(X86) COMMONPROGRAMW6432",
  ].flatMap((names) => names.split(" ")),
);

const NO_EDITOR = `sh -c 'echo "No editor can open in a job. Give the text another way, such as git commit -m or --no-edit." >&2; exit 1' --`;

/** Nobody is at the keyboard, so whatever would wait for a person must fail or carry on at once. */
const UNATTENDED: Environment = {
  PAGER: "cat",
  GIT_PAGER: "cat",
  MANPAGER: "cat",
  EDITOR: NO_EDITOR,
  VISUAL: NO_EDITOR,
  GIT_EDITOR: NO_EDITOR,
  GIT_TERMINAL_PROMPT: "0",
  GCM_INTERACTIVE: "never",
  GH_PROMPT_DISABLED: "1",
  SSH_ASKPASS_REQUIRE: "never",
  DEBIAN_FRONTEND: "noninteractive",
  PYTHONUNBUFFERED: "1",
};

/** What the daemon hands on to its keeper and its service. */
export function inheritedEnvironment(): Environment {
  return { ...basicEnvironment(), ...registryVariables(process.env) };
}

function basicEnvironment(): Environment {
  const inherited: Environment = {};
  for (const [name, value] of Object.entries(process.env)) {
    if (value === undefined || !INHERITED.has(name.toUpperCase())) continue;
    // Windows spells it "Path", and would be left with two if a caller set PATH.
    inherited[process.platform === "win32" ? name.toUpperCase() : name] = value;
  }
  return inherited;
}

export function commandEnvironment({ pty }: { pty: boolean }): Environment {
  return {
    LANG: process.platform === "darwin" ? "en_US.UTF-8" : "C.UTF-8",
    ...basicEnvironment(),
    ...UNATTENDED,
    TERM: pty ? "xterm-256color" : "dumb",
  };
}

/** These name the owner's own sockets, folders and proxy, which a sandbox can't reach. */
const OUTSIDE_ONLY = /^(XDG_|SSH_AUTH_SOCK$|DBUS_|SSL_CERT_|NODE_EXTRA_CA_CERTS$)|_PROXY$/i;

export function confinedEnvironment(command: { pty: boolean }): Environment {
  return Object.fromEntries(Object.entries(commandEnvironment(command)).filter(([name]) => !OUTSIDE_ONLY.test(name)));
}
