import type { Sandbox } from "../sandbox/index.ts";
import type { PulumiProcess } from "../sandbox/pulumi/stack.ts";
import { isMaster } from "../sandbox/referee/index.ts";
import type { Server } from "../sandbox/servers.ts";
import { savedFilesIn } from "../sandbox/with-sandbox.ts";
import type { FrontEnd } from "./front-ends.ts";
import type { Proxies } from "./proxy.ts";
import type { Setup, Site, SiteContext } from "./setups/setup.ts";

export const LEASE = { namespace: "kube-system", name: "node-rollout" };
export const JOURNAL = { namespace: "kube-system", name: "node-rollout-workers" };

/** The cluster and the state that some rounds in a row share. */
export class SoakEnvironment {
  readonly setup: Setup;
  readonly sandbox: Sandbox;
  readonly proxies: Proxies;
  readonly site: Site;
  readonly frontEnd: FrontEnd;
  /** The image that the pools last settled on. */
  image: string;
  readonly #proxiedEnv: NodeJS.ProcessEnv;

  private constructor(setup: Setup, { sandbox, proxies, access }: SiteContext, site: Site, frontEnd: FrontEnd) {
    this.setup = setup;
    this.sandbox = sandbox;
    this.proxies = proxies;
    this.site = site;
    this.frontEnd = frontEnd;
    this.image = site.imageId;
    this.#proxiedEnv = access.env;
  }

  /** Builds the cluster afresh, and adopts its pools. */
  static async open(setup: Setup, context: SiteContext): Promise<SoakEnvironment> {
    const { sandbox } = context;
    const site = await setup.build(context);
    const frontEnd = await setup.frontEnd(sandbox.dir, { ...sandbox.env, ...savedFilesIn(sandbox) });
    const environment = new SoakEnvironment(setup, context, site, frontEnd);
    await environment.configure(site.imageId);
    const { code, output } = await environment.up().done;
    if (code === 0) return environment;
    await environment.close();
    throw new Error(`The pools of ${setup.name} could not be adopted:\n${output}`);
  }

  get sizes(): number[] {
    return Object.values(this.site.pools).map(({ size }) => size);
  }

  async configure(image: string, more: object = {}): Promise<void> {
    const pools = Object.entries(this.site.pools).map(
      ([name, own]) => [name, { image, flavor: "m1.large", ...own, ...more }] as const,
    );
    await this.frontEnd.configure(this.site.cluster, Object.fromEntries(pools));
  }

  up({ proxied = true } = {}): PulumiProcess {
    return this.frontEnd.up({ ...(proxied && this.#proxiedEnv), ...this.site.env?.(proxied) });
  }

  workers(): Server[] {
    return this.sandbox.servers.list().filter((server) => !isMaster(server));
  }

  async close(): Promise<void> {
    await Promise.all([this.frontEnd.close?.(), this.site.stop?.()]);
  }
}
