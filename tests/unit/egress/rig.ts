import { exec } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { Trust } from "../../../common/gen/farhand/v1/job_pb.ts";
import { Egress } from "../../../daemon/egress/egress.ts";
import { statePaths } from "../../../daemon/jobs/state-folder.ts";
import { parsePolicy } from "../../../daemon/policy/policy.ts";
import { withStore } from "../../../daemon/secrets/store.ts";
import { HOST_CERTIFICATE } from "../../support/test-host.ts";
import { scratchFolder } from "../daemon/scratch.ts";

export const VALUE = "s3cr3t/Value+0f-the_token";
export const STARS = "*".repeat(VALUE.length);

/**
 * The real proxy under a policy of the given settings. Every name resolves to 127.0.0.1, which passes for a public
 * address while `rig.resolvesToPublic` is set, so nothing here can reach beyond the test's own servers.
 */
export async function startEgress(settings = {}, { env = {}, value = VALUE } = {}) {
  const folder = scratchFolder();
  const paths = statePaths(join(folder, "state"));
  const hostCa = join(folder, "host.pem");
  writeFileSync(hostCa, HOST_CERTIFICATE);
  let policy;
  const rig = {
    folder,
    hostCa,
    answer: "denied",
    resolvesToPublic: true,
    /** Questions and look-ups, in order. */
    events: [],
    audit: [],
    setPolicy({ secrets = {}, ...rest }) {
      const inFiles = Object.entries(secrets).map(([name, rule]) => [name, { store: "file", ...rule }]);
      policy = parsePolicy({ workspaces: [], ...rest, secrets: Object.fromEntries(inFiles) }, "policy.toml");
    },
    admit,
  };
  rig.setPolicy(settings);
  for (const name of Object.keys(policy.secrets)) await withStore(paths, "file", (store) => store.set(name, value));

  const egress = new Egress({
    paths,
    policy: () => policy,
    audit: (entry) => rig.audit.push(entry),
    askHost: async ({ host }) => rig.events.push(`ask ${host}`) && rig.answer,
    network: {
      env: { NODE_EXTRA_CA_CERTS: hostCa, ...env },
      resolve: async (name) => rig.events.push(`resolve ${name}`) && ["127.0.0.1"],
      isPublic: () => rig.resolvesToPublic,
    },
  });
  onTestFinished(() => egress.close());
  const port = await egress.loopbackPort();

  async function admit(secrets = [], fields = {}) {
    const pass = await egress.admit({ id: "job", scope: "task", trust: Trust.OWNER, secrets, ...fields });
    const env = pass.environment(port);
    const { username, password } = new URL(env.HTTPS_PROXY);
    const headers = { "proxy-authorization": `Basic ${btoa(`${username}:${password}`)}` };
    return {
      ...pass,
      env,
      /** Runs a shell line with the job's environment, and gives all that it printed. */
      sh: (line) =>
        new Promise((resolve) => {
          const options = { shell: "bash", cwd: folder, env: { PATH: process.env.PATH, HOME: folder, ...env } };
          exec(`exec 2>&1; ${line}`, options, (_failure, output) => resolve(output));
        }),
      /** Sends a CONNECT. */
      async connect(path) {
        const [response, socket] = await once(
          request({ host: "127.0.0.1", port, method: "CONNECT", path, headers }).end(),
          "connect",
        );
        onTestFinished(() => socket.destroy());
        return {
          status: response.statusCode,
          refusal: response.headers["x-farhand-refusal"],
          socket: socket.on("error", () => {}),
        };
      },
    };
  }
  return rig;
}
