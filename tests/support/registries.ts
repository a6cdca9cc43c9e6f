/** One small registry that speaks to every package manager. Each of its packages says "42". */
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { scratchFolder } from "../unit/daemon/scratch.ts";
import { startHost } from "./test-host.ts";

const hash = (kind, bytes, encoding = "hex") => createHash(kind).update(bytes).digest(encoding);

function pack(format, files) {
  const [folder, archive] = [scratchFolder(), join(scratchFolder(), "archive")];
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  const zip = "import sys, zipfile\nwith zipfile.ZipFile(sys.argv[1], 'w') as z: [z.write(f) for f in sys.argv[2:]]";
  if (format === "zip") execFileSync("python3", ["-c", zip, archive, ...Object.keys(files)], { cwd: folder });
  else execFileSync("tar", ["czf", archive, ...readdirSync(folder)], { cwd: folder });
  return readFileSync(archive);
}

function npmPackage(url, name) {
  const manifest = { name, version: "1.0.0" };
  const tarball = pack("tar", {
    "package/package.json": JSON.stringify(manifest),
    "package/index.js": "module.exports = 42",
  });
  const path = `/${name}/-/${name.split("/").at(-1)}-1.0.0.tgz`;
  const dist = {
    tarball: url + path,
    shasum: hash("sha1", tarball),
    integrity: `sha512-${hash("sha512", tarball, "base64")}`,
  };
  const about = { name, "dist-tags": { latest: "1.0.0" }, time: { "1.0.0": "2020-01-01T00:00:00Z" } };
  return { [`/${name}`]: JSON.stringify({ ...about, versions: { "1.0.0": { ...manifest, dist } } }), [path]: tarball };
}

const withSha1 = (path, content) => ({ [path]: content, [`${path}.sha1`]: hash("sha1", content) });
const pom = (name, packaging) =>
  `<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>${name}</artifactId>` +
  `<version>1</version><packaging>${packaging}</packaging><description>42</description></project>`;

const CONTENTS = {
  npm: (url) => Object.assign({}, ...["answer", "other", "@acme/answer"].map((name) => npmPackage(url, name))),
  python() {
    const wheel = pack("zip", {
      "answer.py": "print(42)",
      "answer-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n",
      "answer-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
      "answer-1.0.dist-info/RECORD": "",
    });
    const name = "answer-1.0-py3-none-any.whl";
    return { "/simple/answer/": `<!DOCTYPE html><a href="/${name}">${name}</a>`, [`/${name}`]: wheel };
  },
  cargo(url) {
    const crate = pack("tar", {
      "answer-1.0.0/Cargo.toml": '[package]\nname = "answer"\nversion = "1.0.0"\n',
      "answer-1.0.0/src/lib.rs": "pub const IT: u8 = 42;",
    });
    const entry = { name: "answer", vers: "1.0.0", deps: [], features: {}, cksum: hash("sha256", crate) };
    return {
      "/config.json": JSON.stringify({ dl: `${url}/{crate}.crate` }),
      "/an/sw/answer": JSON.stringify(entry),
      "/answer.crate": crate,
    };
  },
  go: () => ({
    "/example.test/answer/@v/v1.0.0.info": '{"Version": "v1.0.0"}',
    "/example.test/answer/@v/v1.0.0.mod": "module example.test/answer\n",
    "/example.test/answer/@v/v1.0.0.zip": pack("zip", { "example.test/answer@v1.0.0/it": "42\n" }),
  }),
  maven: () => ({
    ...withSha1("/test/parent/1/parent-1.pom", pom("parent", "pom")),
    ...withSha1("/test/answer/1/answer-1.pom", pom("answer", "jar")),
    ...withSha1("/test/answer/1/answer-1.jar", "42"),
  }),
};

export async function startRegistry(kind, { tls = false, accepts = (_request) => true } = {}) {
  let files = {};
  const host = await startHost(
    (request, response) => {
      if (!accepts(request)) return response.writeHead(401, { "www-authenticate": 'Basic realm="r"' }).end();
      const file = files[decodeURIComponent(request.url)];
      if (file === undefined) return response.writeHead(404).end();
      return response
        .writeHead(200, {
          "content-length": Buffer.byteLength(file),
          "content-type": request.url.endsWith("/") ? "text/html" : "application/json",
          "cache-control": "max-age=86400",
        })
        .end(file);
    },
    { tls },
  );
  const address = `127.0.0.1:${host.port}`;
  const url = `${tls ? "https" : "http"}://${address}`;
  files = CONTENTS[kind](url);
  return {
    address,
    url,
    /** The same, as an owner with an account would write it. */
    urlWithLogin: url.replace("//", "//me:DECOY@"),
    seen: host.seen,
    downloads: () =>
      host.seen.filter(({ method, url }) => method === "GET" && /\.(tgz|whl|crate|zip|pom)$/.test(url)).length,
  };
}
