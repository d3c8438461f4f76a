import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Manifest } from "../sandbox/cluster/index.ts";
import type { Sandbox } from "../sandbox/index.ts";
import { QUICK_START } from "../sandbox/pulumi/environment.ts";
import type { PulumiProcess, Stack } from "../sandbox/pulumi/stack.ts";
import { isMaster } from "../sandbox/referee/index.ts";
import type { Server } from "../sandbox/servers.ts";
import { daemonSet, deployment, statefulSet } from "../sandbox/workloads.ts";
import { accessThrough } from "./access.ts";
import { Proxies } from "./proxy.ts";

export const SIZE = 3;
export const ADOPTED = "default-worker";
export const LEASE = { namespace: "kube-system", name: "node-rollout" };
export const JOURNAL = { namespace: "kube-system", name: "node-rollout-workers" };

/**
 * If the disruption controller never sees a pod stop, it counts the next pod of that name as disrupted for two minutes.
 */
const SLOW_STOP = { "sandbox/stop-ms": "1000" };
/** Each call makes new volumes, as Kubernetes may still count those of a failed round as attached. */
const workloads = (): Manifest[][] => [
  deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } }),
  deployment("cart", { replicas: 2 }),
  statefulSet("db", { replicas: 2, volumes: true, budget: { maxUnavailable: 1 }, annotations: SLOW_STOP }),
  daemonSet("network"),
];
export const WORKLOADS = workloads().flat();
const TIMING = { bootMs: 200, removeMs: 100, podStartMs: 100, podStopMs: 50, detachMs: 50 };

/** The one cluster and the one stack that all rounds share. */
export class SoakEnvironment {
  readonly sandbox: Sandbox;
  readonly stack: Stack;
  readonly proxies = new Proxies();
  clusterId = "";
  /** The image that the pool last settled on. */
  image = "";
  #access: Record<string, string> = {};

  constructor(sandbox: Sandbox, stack: Stack) {
    this.sandbox = sandbox;
    this.stack = stack;
  }

  async open(): Promise<void> {
    this.#access = await accessThrough(this.proxies, this.sandbox);
    await this.#build();
  }

  /** This runs after a failed round, so that the next round is not blamed for what that one left. */
  async rebuild(): Promise<void> {
    await this.loseState();
    await this.#build();
  }

  configure(image: string, more: object = {}): Promise<void> {
    const workers = { image, flavor: "m1.large", size: SIZE, adopt: ADOPTED, ...more };
    return this.stack.setConfig({ cluster: "prod", pools: { workers } });
  }

  up({ proxied = true } = {}): PulumiProcess {
    return this.stack.start(["up", "--yes", "--skip-preview"], {
      env: { ...QUICK_START, ...(proxied && this.#access) },
    });
  }

  /** Deletes the backend, and starts an empty stack of the same name. */
  async loseState(): Promise<void> {
    await rm(join(this.stack.folder, ".pulumi"), { recursive: true });
    const { code, output } = await this.stack.run(["stack", "init"]);
    if (code !== 0) throw new Error(`No new stack could be made:\n${output}`);
  }

  workers(): Server[] {
    return this.sandbox.servers.list().filter((server) => !isMaster(server));
  }

  async #build(): Promise<void> {
    const groups = [{ name: ADOPTED, size: SIZE }];
    const { clusterId, imageId } = await this.sandbox.scenario({ groups, workloads: workloads(), timing: TIMING });
    [this.clusterId, this.image] = [clusterId, imageId];
    await this.configure(imageId);
    const { code, output } = await this.up().done;
    if (code !== 0) throw new Error(`The pool could not be adopted:\n${output}`);
  }
}
