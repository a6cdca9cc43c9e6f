import { X509Certificate } from "node:crypto";
import { readFileSync, watchFile } from "node:fs";
import type { Server } from "node:http";
import { resolve } from "node:path";
import { createSecureContext, Server as TlsServer } from "node:tls";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { log } from "../../common/log.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import type { Values } from "../settings/definitions.ts";
import { brainFiles } from "../settings/files.ts";

const WATCH_MS = 2000;

/** The HTTP port's certificate and key, if they are set. Relative paths start from FARHAND_HOME. */
export function loadTls(home: string, { "tls.cert": certSetting, "tls.key": keySetting }: Values) {
  if (!certSetting && !keySetting) return undefined;
  if (!certSetting || !keySetting) {
    throw new Problem("HTTPS needs both a certificate and its key.", "Set FARHAND_TLS_CERT and FARHAND_TLS_KEY.");
  }
  const paths = { cert: resolve(home, certSetting), key: resolve(home, keySetting) };

  function read() {
    try {
      const identity = { cert: readFileSync(paths.cert), key: readFileSync(paths.key) };
      createSecureContext(identity);
      writePrivateFile(brainFiles(home).certificate, new X509Certificate(identity.cert).toString());
      return identity;
    } catch (error) {
      throw new Problem(
        `Can't use the certificate ${paths.cert} with the key ${paths.key}: ${messageOf(error)}.`,
        "Both must be readable PEM files that belong together.",
      );
    }
  }

  return {
    identity: read(),
    /** Loads a renewed certificate without a restart. */
    keepFresh(server: Server): void {
      const reload = () => {
        try {
          if (server instanceof TlsServer) server.setSecureContext(read());
          log.info("Loaded a new certificate");
        } catch (error) {
          log.warn(`${messageOf(error)} The last good pair stays in use.`);
        }
      };
      for (const path of Object.values(paths)) watchFile(path, { interval: WATCH_MS, persistent: false }, reload);
    },
  };
}
