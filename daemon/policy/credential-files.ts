/** The usual files of credentials, as patterns. Every policy hides them, unless its own `hidden` makes an exception. */
import { HELD_FOLDER } from "./autorun-files.ts";

/** Not every *.pem: most are public certificates, which package managers must read. */
export const ALWAYS_HIDDEN = [
  ...[".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template", "!.env.*.example", ".dev.vars"],
  ...["id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"],
  ...["*.key", "*key.pem", "!*pub*key.pem", "*.p12", "*.pfx", "*.ppk", ".ssh/", ".gnupg/"],
  ...[".netrc", "_netrc", ".git-credentials", ".pgpass", ".vault-token", ".vault_pass", ".s3cfg", ".boto"],
  ...[
    "**/.aws/credentials",
    "**/.aws/sso/",
    "**/.aws/cli/",
    "**/.azure/*token*",
    "application_default_credentials.json",
  ],
  ...["**/.docker/config.json", "**/.kube/config", "kubeconfig", "*.kubeconfig", "**/gh/hosts.yml"],
  ...["**/.cargo/credentials", "**/.cargo/credentials.toml", "**/.gem/credentials", ".pypirc"],
  ...["*.tfstate", "*.tfstate.backup", "credentials.tfrc.json"],
];

const BACKUP_ENDINGS = ["~", ".bak", ".backup", ".old", ".orig"];

/** Projects commit these with plain settings, and need them to build. Each is hidden only while it holds a credential. */
export const HIDDEN_WITH_CREDENTIALS = [
  ...[".envrc", ".envrc.local", ".envrc.private", "*.env", "!example.env", "!sample.env", "*.tfvars", ".terraformrc"],
  ...[
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    "bunfig.toml",
    "pip.conf",
    "pip.ini",
    "auth.toml",
    "auth.json",
    "nuget.config",
  ],
  ...["**/.bundle/config", "**/.m2/settings.xml", "local.properties", ".my.cnf", ".sentryclirc", ".mcp.json"],
  ...["credentials.json", "client_secret*.json", "*service?account*.json", "secrets.toml", "secrets.json"],
  // A file such as .npmrc that is held for review.
  `**/${HELD_FOLDER}*/*`,
  // The copies that people and editors leave behind.
  ...[".env-*", ".env_*", "!.env?example", "!.env?sample", "!.env?template"],
  ...["*.env", ".envrc", ".npmrc", ".netrc"].flatMap((name) => BACKUP_ENDINGS.map((ending) => name + ending)),
];
