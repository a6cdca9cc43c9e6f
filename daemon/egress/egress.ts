import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage, Server } from "node:http";
import type { AddressInfo, ListenOptions, Socket } from "node:net";
import { log } from "../../common/log.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { isLoopback } from "../net/address.ts";
import type { Target } from "../net/target.ts";
import { loadJobSecrets } from "../secrets/job-secrets.ts";
import { maskerFor } from "../secrets/masker.ts";
import type { ByteFilter } from "../secrets/scrubber.ts";
import { type Admission, AdmittedJob, type Authorities } from "./admitted-job.ts";
import type { Authority } from "./authority.ts";
import { Dialer, type Network, SYSTEM_NETWORK } from "./dialer.ts";
import { fetchPreload } from "./fetch-preload.ts";
import { jobEnvironment, npmrcFor } from "./job-environment.ts";
import { createProxy, relay } from "./proxy.ts";
import { ScopeAccess } from "./scope-access.ts";
import { namedHosts } from "./standing.ts";
import { TrustStore } from "./trust.ts";

const REVIEW_MS = 500;
const PROXY_USER = "job";

/** One job's access to the proxy, and its secrets. */
export interface Pass {
  /**
   * The variables that the job needs. `proxyPort` is the proxy's port on the job's own loopback. `others` are the job's
   * other variables, whose lists of options the result extends.
   */
  environment(proxyPort: number, others?: Record<string, string>): Record<string, string>;
  /** The job must be able to read this folder, at this path. */
  trustFolder: string;
  /** Writes a text to `trustFolder`, where every job can read it, and returns the path. */
  share(content: string): string;
  /** All of the job's output must pass through this before it is stored anywhere. */
  mask: ByteFilter;
  /** The first few things that the proxy refused or failed to do. */
  refusals(): string[];
  /** Closes the job's connections. Its credential and placeholders stop working. */
  close(): void;
}

type Options = Omit<Authorities, "isPublic"> & { paths: StatePaths; network?: Network };

/** Credentials are looked up by hash, so that timing doesn't reveal how close a guess was. */
const digest = (credential: Uint8Array) => createHash("sha256").update(credential).digest("hex");

/** A keeper's proxy: the only way out of a sandbox, and the only place where a host-bound secret is used. */
export class Egress {
  readonly #paths: StatePaths;
  readonly #machine: Authorities;
  readonly #trust: TrustStore;
  readonly #dialer: Dialer;
  readonly #jobs = new Map<string, AdmittedJob>();
  readonly #scopes = new Map<string, ScopeAccess>();
  readonly #servers = new Set<Server>();
  readonly #reviews: NodeJS.Timeout;
  #authority: Promise<Authority> | undefined;
  #loopbackPort: Promise<number> | undefined;

  constructor({ paths, network = SYSTEM_NETWORK, ...machine }: Options) {
    this.#paths = paths;
    this.#machine = { ...machine, isPublic: network.isPublic };
    this.#trust = new TrustStore(network.env);
    this.#dialer = new Dialer(network, () => this.#trust.context());
    this.#reviews = setInterval(() => {
      for (const job of this.#everyone()) job.leases.review();
    }, REVIEW_MS).unref();
  }

  /**
   * This socket asks for no password, so only the scope's own network may lead to it. Returns a function that closes
   * it.
   */
  async listenFor(scope: string, unixSocketPath: string): Promise<() => void> {
    const server = await this.#listen({ path: unixSocketPath }, scope);
    return () => this.#stop(server);
  }

  /** Takes a connection that one of the scope's jobs made to a relayed port. */
  relay(scope: string, target: Target, client: Socket): void {
    const access = this.#scopes.get(scope);
    if (access) void relay(this.#dialer, access, target, client);
    else client.destroy();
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
    const preload = fetchPreload(this.#trust);
    const npmrcFile = authority && this.#trust.share(npmrcFor(secrets));
    const proxiesLoopback = namedHosts(policy).some(({ host }) => isLoopback(host));
    for (const { name } of exposed) {
      this.#machine.audit({ kind: "secret", job: admission.id, scope: admission.scope, secret: name, use: "exposed" });
    }

    const credential = `${PROXY_USER}:${randomBytes(16).toString("hex")}`;
    const key = digest(Buffer.from(credential));
    const job = new AdmittedJob(admission, hostBound, this.#machine);
    this.#jobs.set(key, job);
    const isConfined = admission.dialScope !== undefined;
    const leaveScope = isConfined ? this.#joinScope(admission, job) : undefined;
    return {
      environment(port, others = {}) {
        const proxyUrl = `http://${credential}@127.0.0.1:${port}`;
        return jobEnvironment({ proxyUrl, proxiesLoopback, isConfined, secrets, trust, npmrcFile, preload }, others);
      },
      trustFolder: this.#trust.folder,
      share: (content) => this.#trust.share(content),
      mask: maskerFor(exposed.map(({ value }) => value)),
      refusals: () => job.refusals,
      close: () => {
        this.#jobs.delete(key);
        job.leases.close();
        leaveScope?.();
      },
    };
  }

  close(): void {
    clearInterval(this.#reviews);
    for (const job of this.#everyone()) job.leases.close();
    this.#jobs.clear();
    this.#scopes.clear();
    for (const server of this.#servers) this.#stop(server);
    this.#trust.remove();
  }

  #everyone(): AdmittedJob[] {
    return [...this.#jobs.values(), ...this.#scopes.values()];
  }

  /**
   * Returns a function that removes the job again. When a scope's last job ends, the connections that had no password
   * are closed.
   */
  #joinScope(admission: Admission, job: AdmittedJob): () => void {
    const access = this.#scopes.get(job.scope) ?? new ScopeAccess(admission, this.#machine);
    this.#scopes.set(job.scope, access);
    access.jobs.add(job);
    return () => {
      if (!access.jobs.delete(job) || access.jobs.size > 0) return;
      this.#scopes.delete(job.scope);
      access.leases.close();
    };
  }

  /** `scope` is the one whose socket the request came to, if any. */
  #jobFor(request: IncomingMessage, scope: string | undefined): AdmittedJob | undefined {
    const header = request.headers["proxy-authorization"];
    if (header === undefined) {
      const access = scope === undefined ? undefined : this.#scopes.get(scope);
      return access?.wantsPassword(request) ? undefined : access;
    }
    const job = this.#jobs.get(digest(Buffer.from(header.replace(/^basic +/i, ""), "base64")));
    return scope === undefined || job?.scope === scope ? job : undefined;
  }

  #stop(server: Server): void {
    this.#servers.delete(server);
    server.close().closeAllConnections();
  }

  async #listen(address: ListenOptions, scope?: string): Promise<Server> {
    const server = createProxy({
      dialer: this.#dialer,
      jobFor: (request) => this.#jobFor(request, scope),
      identityFor: async (host) => (await this.#loadAuthority()).identityFor(host),
    });
    await once(server.listen(address), "listening");
    this.#servers.add(server.on("error", (error) => log.warn(`The proxy can't take a connection: ${error.message}.`)));
    return server;
  }

  /** Loaded on demand, because the X.509 library is large and most keepers never need it. */
  #loadAuthority(): Promise<Authority> {
    this.#authority ??= import("./authority.ts").then(({ makeAuthority }) => makeAuthority());
    return this.#authority;
  }
}
