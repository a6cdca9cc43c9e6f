import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo, ListenOptions } from "node:net";
import { log } from "../../common/log.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { isLoopback } from "../net/address.ts";
import { loadJobSecrets } from "../secrets/job-secrets.ts";
import { maskerFor } from "../secrets/masker.ts";
import type { ByteFilter } from "../secrets/scrubber.ts";
import { type Admission, AdmittedJob, type Authorities } from "./admitted-job.ts";
import type { Authority } from "./authority.ts";
import { Dialer, type Network, SYSTEM_NETWORK } from "./dialer.ts";
import { jobEnvironment, npmrcFor } from "./job-environment.ts";
import { createProxy } from "./proxy.ts";
import { namedHosts } from "./standing.ts";
import { TrustStore } from "./trust.ts";

const REVIEW_MS = 500;
const PROXY_USER = "job";

/** One job's way out, and its secrets. */
export interface Pass {
  /** `proxyPort` is where the job finds the proxy on its own loopback. */
  environment(proxyPort: number): Record<string, string>;
  /** The job must be able to read this folder, at this path. */
  trustFolder: string;
  /** For all of the job's output, before it is kept anywhere. */
  mask: ByteFilter;
  /** The first few things that the proxy refused or failed to do. */
  refusals(): string[];
  /** Cuts the job's connections. Its credential and placeholders are good for nothing afterwards. */
  close(): void;
}

type Options = Omit<Authorities, "isPublic"> & { paths: StatePaths; network?: Network };

/** Looking a credential up by its hash takes no time that depends on how near a guess was. */
const digest = (credential: Uint8Array) => createHash("sha256").update(credential).digest("hex");

/** A keeper's proxy: the only way out of a sandbox, and the only place where a host-bound secret is used. */
export class Egress {
  readonly #paths: StatePaths;
  readonly #machine: Authorities;
  readonly #trust: TrustStore;
  readonly #dialer: Dialer;
  readonly #jobs = new Map<string, AdmittedJob>();
  readonly #servers: Server[] = [];
  readonly #reviews: NodeJS.Timeout;
  #authority: Promise<Authority> | undefined;
  #loopbackPort: Promise<number> | undefined;

  constructor({ paths, network = SYSTEM_NETWORK, ...machine }: Options) {
    this.#paths = paths;
    this.#machine = { ...machine, isPublic: network.isPublic };
    this.#trust = new TrustStore(network.env);
    this.#dialer = new Dialer(network, () => this.#trust.context());
    this.#reviews = setInterval(() => {
      for (const job of this.#jobs.values()) job.leases.review();
    }, REVIEW_MS).unref();
  }

  async listenOn(unixSocketPath: string): Promise<void> {
    await this.#listen({ path: unixSocketPath });
  }

  /** Other programs on the machine can connect here, but get nothing without a running job's credential. */
  loopbackPort(): Promise<number> {
    this.#loopbackPort ??= this.#listen({ host: "127.0.0.1", port: 0 }).then(
      (server) => (server.address() as AddressInfo).port,
    );
    return this.#loopbackPort;
  }

  /** Throws a Problem if a secret can't be read. */
  async admit(admission: Admission): Promise<Pass> {
    const policy = this.#machine.policy();
    const secrets = await loadJobSecrets(this.#paths, policy, admission);
    const exposed = secrets.filter(({ rule }) => rule.exposed);
    const hostBound = secrets.filter(({ rule }) => !rule.exposed);
    const authority = hostBound.length > 0 ? await this.#loadAuthority() : undefined;
    const trust = this.#trust.filesFor(authority?.certificatePem);
    const npmrcFile = authority && this.#trust.share(npmrcFor(secrets));
    const proxiesLoopback = namedHosts(policy).some(({ host }) => isLoopback(host));
    for (const { name } of exposed) {
      this.#machine.audit({ kind: "secret", job: admission.id, scope: admission.scope, secret: name, use: "exposed" });
    }

    const credential = `${PROXY_USER}:${randomBytes(16).toString("hex")}`;
    const key = digest(Buffer.from(credential));
    const job = new AdmittedJob(admission, hostBound, this.#machine);
    this.#jobs.set(key, job);
    return {
      environment: (port) =>
        jobEnvironment({
          proxyUrl: `http://${credential}@127.0.0.1:${port}`,
          proxiesLoopback,
          secrets,
          trust,
          npmrcFile,
        }),
      trustFolder: this.#trust.folder,
      mask: maskerFor(exposed.map(({ value }) => value)),
      refusals: () => job.refusals,
      close: () => {
        this.#jobs.delete(key);
        job.leases.close();
      },
    };
  }

  close(): void {
    clearInterval(this.#reviews);
    for (const job of this.#jobs.values()) job.leases.close();
    this.#jobs.clear();
    for (const server of this.#servers.splice(0)) server.close().closeAllConnections();
    this.#trust.remove();
  }

  async #listen(address: ListenOptions): Promise<Server> {
    const server = createProxy({
      dialer: this.#dialer,
      jobFor: (header = "") => this.#jobs.get(digest(Buffer.from(header.replace(/^basic +/i, ""), "base64"))),
      identityFor: async (host) => (await this.#loadAuthority()).identityFor(host),
    });
    await once(server.listen(address), "listening");
    this.#servers.push(server.on("error", (error) => log.warn(`The proxy can't take a connection: ${error.message}.`)));
    return server;
  }

  /** Its library is large, and most keepers never need it. */
  #loadAuthority(): Promise<Authority> {
    this.#authority ??= import("./authority.ts").then(({ makeAuthority }) => makeAuthority());
    return this.#authority;
  }
}
