import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { Readable } from "node:stream";
import { promisify } from "node:util";
import { HOST_CERTIFICATE, HOST_KEY } from "../support/test-host.ts";
import { addMachine, inWorld, runJob } from "./direct.ts";
import { compare, inTurns } from "./figures.ts";

const MIB = 256;
const PIECES = { "/archive": randomBytes(1 << 20), "/text": Buffer.alloc(1 << 20, "Some of a large download.\n") };
const CURL = "curl -sSf --http1.1 -o /dev/null -w '%{size_download} %{time_total}'";

async function startHost() {
  const server = createServer({ key: HOST_KEY, cert: HOST_CERTIFICATE }, ({ url }, response) =>
    Readable.from(Array(MIB).fill(PIECES[url])).pipe(response.setHeader("content-length", MIB << 20)),
  );
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `localhost:${server.address().port}`;
}

/** By curl's own clock, so that starting a job doesn't count. */
function rateIn(printed) {
  const [bytes, seconds] = printed.split(" ").map(Number);
  if (bytes !== MIB << 20) throw new Error(`curl printed ${printed}`);
  return MIB / seconds;
}

export const egress = () =>
  inWorld({}, async (world) => {
    const [plain, secrets] = [await startHost(), await startHost()];
    const ca = join(world.server.root, "host.pem");
    writeFileSync(ca, HOST_CERTIFICATE);
    const laptop = await addMachine(world, "laptop", { env: { NODE_EXTRA_CA_CERTS: ca } });
    await laptop.cli("allow", plain);
    const setting = ["secret", "set", "TOKEN", "--host", secrets, "--store", "file"];
    await laptop.start("farhand-daemon", setting, { input: "bench_4Rz8Tn1Wc6Yd3Hf5Js0PaE" }).finished;
    const inJob = (rest, fields) => async () =>
      rateIn(await world.get(`/v1/jobs/${(await runJob(world, "laptop", `${CURL} ${rest}`, fields)).id}/output`));
    const withSecret = (path) =>
      inJob(`-H "Authorization: Bearer $TOKEN" https://${secrets}${path}`, { secrets: ["TOKEN"] });
    const direct = ["-c", `${CURL} --noproxy '*' --cacert ${ca} https://${plain}/archive`];
    const contenders = {
      direct: async () => rateIn((await promisify(execFile)("sh", direct)).stdout),
      tunnelled: inJob(`https://${plain}/archive`),
      "with a secret": withSecret("/archive"),
      "with a secret, as text": withSecret("/text"),
    };
    compare(await inTurns(contenders, { turns: 7 }), "MiB/s", 0);
  });
