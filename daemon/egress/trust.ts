import { createHash } from "node:crypto";
import { existsSync, mkdirSync, realpathSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import tls, { type SecureContext } from "node:tls";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { Problem } from "../../common/problem.ts";
import { trustedCas } from "../net/trusted-cas.ts";
import { makeTemporaryFolder } from "../processes/temporary-folder.ts";
import { javaTrustStore } from "./java-trust-store.ts";

/** Files of CA certificates. */
export interface TrustFiles {
  /** For tools that take one list. */
  all: string;
  /** For tools that add to their own list. */
  extra: string;
  /** The same as `all`, in the JVM's format. */
  java: string;
  /** On Windows, for a job that must trust the proxy: a folder with settings for curl. */
  curlHome?: string;
}

/** With Windows' own TLS, curl ignores CURL_CA_BUNDLE, and refuses a certificate that names no revocation list. */
const curlSettings = (caFile: string) => `cacert = ${JSON.stringify(caFile)}\nssl-revoke-best-effort\n`;

/** Which CAs the proxy trusts, and the files that tell jobs the same. */
export class TrustStore {
  /** Holds nothing secret. It is outside Farhand's state, which jobs can't see. */
  readonly folder = realpathSync(makeTemporaryFolder("trust"));
  readonly #env: NodeJS.ProcessEnv;
  #context: SecureContext | undefined;

  constructor(env: NodeJS.ProcessEnv) {
    this.#env = env;
  }

  /** For the proxy's own connections. */
  context(): SecureContext {
    this.#context ??= tls.createSecureContext({ ca: trustedCas(this.#env).all });
    return this.#context;
  }

  /** Files with the owner's CAs and, if given, the proxy's. Undefined if a job's own defaults will do. */
  filesFor(proxyCaPem: string | undefined): TrustFiles | undefined {
    this.#restoreFolder();
    if (!proxyCaPem && !this.#env.SSL_CERT_FILE && !this.#env.NODE_EXTRA_CA_CERTS) return undefined;
    const name = proxyCaPem ? "proxy" : "owner";
    const cas = (list: "all" | "extra") => [...(proxyCaPem ? [proxyCaPem] : []), ...trustedCas(this.#env)[list]];
    const all = this.file(`${name}-all.pem`, () => `${cas("all").join("\n")}\n`);
    const needsCurlrc = process.platform === "win32" && proxyCaPem !== undefined;
    return {
      all,
      ...(needsCurlrc && { curlHome: dirname(this.file(".curlrc", () => curlSettings(all))) }),
      extra: this.file(`${name}-extra.pem`, () => `${cas("extra").join("\n")}\n`),
      java: this.file(`${name}-all.jks`, () => javaTrustStore(cas("all"))),
    };
  }

  /**
   * Writes settings where every job can read them. The file is named after its content, so that it never changes while
   * a job runs.
   */
  share(settings: string): string {
    return this.file(`settings-${createHash("sha256").update(settings).digest("hex").slice(0, 16)}`, () => settings);
  }

  /** Gives the path of a file that every job can read, and writes the file if it is missing. */
  file(name: string, content: () => string | Uint8Array): string {
    const path = join(this.folder, name);
    if (!existsSync(path)) writePrivateFile(path, content());
    return path;
  }

  remove(): void {
    rmSync(this.folder, { recursive: true, force: true });
  }

  /**
   * The system may clear old temporary files while a keeper is still running, and anyone may then take the folder's
   * name.
   */
  #restoreFolder(): void {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    if (process.getuid && statSync(this.folder).uid !== process.getuid()) {
      throw new Problem(`${this.folder} now belongs to another user.`, "Restart the daemon.");
    }
  }
}
