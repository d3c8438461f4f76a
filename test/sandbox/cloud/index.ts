import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { freePort } from "../daemon.ts";
import type { Servers } from "../servers.ts";
import { ACCOUNTS, cloudsYaml } from "./accounts.ts";
import { cinder } from "./cinder.ts";
import { Cloud } from "./cloud.ts";
import { Compute } from "./compute.ts";
import type { Addition, Extension } from "./extension.ts";
import { glance } from "./glance.ts";
import { serve, type Service } from "./http.ts";
import { Inventory } from "./inventory.ts";
import { startKeystone } from "./keystone.ts";
import { machines } from "./machines.ts";
import { neutron } from "./neutron.ts";
import { nova } from "./nova.ts";
import { Orchestration } from "./orchestration.ts";
import { type PythonService, startService } from "./python.ts";
import { TokenCheck } from "./tokens.ts";

export type { Cloud, Group } from "./cloud.ts";
export type { ClusterOptions, Driver, GroupOptions } from "./cluster-rows.ts";
export type { Faults } from "./compute.ts";
export type { Addition, Extension, ExtensionContext } from "./extension.ts";
export type { FlavorOptions, ImageOptions } from "./inventory.ts";
export type { Quota, Usage } from "./quota.ts";

export interface CloudOptions {
  /** Gets clouds.yaml, and the databases and logs in keystone/ and magnum/. */
  readonly dir: string;
  readonly servers: Servers;
  /** Defaults to Keystone's own hour. */
  readonly tokenLifetimeSeconds?: number;
  /** With `false`, Magnum is neither started nor in the catalog. */
  readonly magnum?: boolean;
  readonly extensions?: readonly Extension[];
}

/** Starts the real Keystone and Magnum, and the simulated Nova, Glance, Cinder and Neutron, all on loopback. */
export async function startCloud({ servers, tokenLifetimeSeconds = 3600, ...options }: CloudOptions): Promise<Cloud> {
  const dir = resolve(options.dir);
  const [keystonePort, magnumPort] = await Promise.all([freePort(), freePort()]);
  const authUrl = `http://127.0.0.1:${keystonePort}/v3`;
  const cloudsFile = join(dir, "clouds.yaml");
  await mkdir(dir, { recursive: true });
  await writeFile(cloudsFile, cloudsYaml(authUrl));

  const inventory = new Inventory();
  const compute = new Compute(servers, inventory);
  const orchestration = new Orchestration(compute);
  const tokens = new TokenCheck(authUrl);
  const services: Record<string, Service> = {
    compute: tokens.guard(nova(compute, inventory), ["", "/v2.1"]),
    image: tokens.guard(glance(inventory), ["", "/versions"]),
    volume: tokens.guard(cinder(compute), [""]),
    network: tokens.guard(neutron(compute), [""]),
    orchestration: orchestration.service(),
    machines: machines(servers),
  };
  const fronts = await serve(services);
  const additions: Addition[] = [];
  let keystone: Promise<PythonService> | undefined;
  let magnum: Promise<PythonService> | undefined;
  try {
    const context = { dir, authUrl, frontsUrl: fronts.url, servers, compute, inventory, tokens };
    for (const extend of options.extensions ?? []) additions.push(await extend(context));
    Object.assign(services, ...additions.map((addition) => addition.fronts));
    keystone = startKeystone(join(dir, "keystone"), keystonePort, {
      identity: authUrl,
      ...(options.magnum !== false && { "container-infra": `http://127.0.0.1:${magnumPort}/v1` }),
      ...catalogOf(fronts.url),
      ...merged(additions.map(({ catalog }) => catalog)),
    });
    if (options.magnum !== false) {
      magnum = startService("run_magnum.py", {
        dir: join(dir, "magnum"),
        port: magnumPort,
        authUrl,
        admin: ACCOUNTS.admin,
        projectId: ACCOUNTS.member.projectId,
        backendUrl: `${fronts.url}/orchestration`,
        ...merged(additions.map(({ magnumSettings }) => magnumSettings)),
      });
    }
    const started = await Promise.all([keystone, magnum, ...additions.map(async (addition) => addition.start?.())]);
    await started[0].control("set_token_lifetime", { seconds: tokenLifetimeSeconds });
    const simulated = { inventory, compute, orchestration, fronts, additions };
    return new Cloud({
      authUrl,
      cloudsFile,
      tokenLifetimeSeconds,
      keystone: started[0],
      magnum: started[1],
      ...simulated,
    });
  } catch (error) {
    await Promise.allSettled([fronts, keystone, magnum, ...additions].map(async (part) => (await part)?.stop?.()));
    throw error;
  }
}

const catalogOf = (frontsUrl: string): Record<string, string> => ({
  compute: `${frontsUrl}/compute/v2.1`,
  image: `${frontsUrl}/image`,
  network: `${frontsUrl}/network`,
  "block-storage": `${frontsUrl}/volume/v3`,
  volumev3: `${frontsUrl}/volume/v3/${ACCOUNTS.member.projectId}`,
});

const merged = <T>(records: readonly (Readonly<Record<string, T>> | undefined)[]): Record<string, T> =>
  Object.fromEntries(records.flatMap((record) => Object.entries(record ?? {})));
