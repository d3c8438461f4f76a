import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { freePort } from "../daemon.ts";
import type { Servers } from "../servers.ts";
import { ACCOUNTS, cloudsYaml } from "./accounts.ts";
import { cinder } from "./cinder.ts";
import { Cloud } from "./cloud.ts";
import { Compute } from "./compute.ts";
import { glance } from "./glance.ts";
import { serve } from "./http.ts";
import { Inventory } from "./inventory.ts";
import { startKeystone } from "./keystone.ts";
import { nova } from "./nova.ts";
import { Orchestration } from "./orchestration.ts";
import { startService } from "./python.ts";
import { TokenCheck } from "./tokens.ts";

export type { Cloud, Group } from "./cloud.ts";
export type { ClusterOptions, Driver, GroupOptions } from "./cluster-rows.ts";
export type { Faults, Quota, Usage } from "./compute.ts";
export type { FlavorOptions, ImageOptions } from "./inventory.ts";

export interface CloudOptions {
  /** Gets clouds.yaml, and the databases and logs in keystone/ and magnum/. */
  readonly dir: string;
  readonly servers: Servers;
  /** Defaults to Keystone's own hour. */
  readonly tokenLifetimeSeconds?: number;
}

/** Starts the real Keystone and Magnum, and the simulated Nova, Glance and Cinder, all on loopback. */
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
  const fronts = await serve({
    compute: tokens.guard(nova(compute, inventory), ["", "/v2.1"]),
    image: tokens.guard(glance(inventory), ["", "/versions"]),
    volume: tokens.guard(cinder(compute), [""]),
    orchestration: orchestration.service(),
  });

  const starting = [
    startKeystone(join(dir, "keystone"), keystonePort, {
      identity: authUrl,
      "container-infra": `http://127.0.0.1:${magnumPort}/v1`,
      compute: `${fronts.url}/compute/v2.1`,
      image: `${fronts.url}/image`,
      "block-storage": `${fronts.url}/volume/v3`,
      volumev3: `${fronts.url}/volume/v3/${ACCOUNTS.member.projectId}`,
    }),
    startService("run_magnum.py", {
      dir: join(dir, "magnum"),
      port: magnumPort,
      authUrl,
      admin: ACCOUNTS.admin,
      projectId: ACCOUNTS.member.projectId,
      backendUrl: `${fronts.url}/orchestration`,
    }),
  ] as const;
  try {
    const [keystone, magnum] = await Promise.all(starting);
    await keystone.control("set_token_lifetime", { seconds: tokenLifetimeSeconds });
    const simulated = { inventory, compute, orchestration, fronts };
    return new Cloud({ authUrl, cloudsFile, tokenLifetimeSeconds, keystone, magnum, ...simulated });
  } catch (error) {
    await Promise.allSettled([fronts.stop(), ...starting.map(async (service) => (await service).stop())]);
    throw error;
  }
}
