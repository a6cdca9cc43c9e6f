import { writeFileSync } from "node:fs";
import { join } from "node:path";

/** The variables that give a program a DNS which asks nobody. It knows one name, KNOWN_NAME, at a loopback address. */
export function fakeDns(folder) {
  const file = join(folder, "dns.cjs");
  writeFileSync(
    file,
    `const dns = require("node:dns");
    const { lookup } = dns;
    dns.lookup = (name, ...rest) => [process.env.KNOWN_NAME, "127.0.0.1"].includes(name)
      ? lookup("127.0.0.1", ...rest)
      : setImmediate(rest.at(-1), new Error("getaddrinfo ENOTFOUND " + name));`,
  );
  return { NODE_OPTIONS: `--require ${JSON.stringify(file)}` };
}
