/** The variables that keep macOS's tools inside what the Seatbelt profile allows. */
import { homedir } from "node:os";
import { join } from "node:path";
import { ruleAt, type View } from "../view/view.ts";
import type { JobFolder } from "./job-folder.ts";

type Environment = Record<string, string>;

/** `env` is what the job would get on any system. A variable that the job's profile sets there takes precedence. */
export function macosEnvironment(env: Environment, own: JobFolder, view: View, trustService = false): Environment {
  const { home, tmpLink } = own;
  // If the job can see the owner's home, `~` must point there. A file saved in the temporary home would be lost.
  const seesHome = (ruleAt(view.rules, own.ownersHome)?.access ?? "hidden") !== "hidden";
  return {
    // Foundation ignores HOME.
    CFFIXED_USER_HOME: home,
    GH_CONFIG_DIR: own.ghSettings,
    ...(seesHome && {
      XDG_CONFIG_HOME: join(home, ".config"),
      XDG_DATA_HOME: join(home, ".local/share"),
      XDG_STATE_HOME: join(home, ".local/state"),
    }),
    ...(tmpLink && {
      // zsh's here-documents, the cache of /usr/bin/git and its kind, and clang's modules each ignore TMPDIR.
      TMPPREFIX: join(tmpLink, "zsh"),
      xcrun_db: join(tmpLink, "xcrun_db"),
      CLANG_MODULE_CACHE_PATH: join(tmpLink, "clang-modules"),
    }),
    // With these two, Go from 1.27 checks certificates by itself, and so accepts the proxy's CA.
    GODEBUG: "x509sslcertoverrideplatform=1",
    ...(!trustService && { SSL_CERT_FILE: "/etc/ssl/cert.pem" }),
    ...env,
    ...(!seesHome && (env.HOME ?? homedir()) === homedir() && { HOME: home }),
    // macOS's own TMPDIR ends in a slash, and programs count on that.
    ...(tmpLink && { TMPDIR: `${tmpLink}/` }),
    // The JVM would dial ::ffff:127.0.0.1, which Seatbelt doesn't take for localhost.
    JAVA_TOOL_OPTIONS: `-Djava.net.preferIPv4Stack=true ${env.JAVA_TOOL_OPTIONS ?? ""}`.trim(),
  };
}
