/**
 * A bootstrap provider and two infrastructure providers, which keep Cluster API's contracts and boot the sandbox's
 * servers. OpenStackMachine has the fields and states of cluster-api-provider-openstack (api/ and
 * controllers/openstackmachine_controller.go). RackMachine stands for any other provider: its image is `os.image`.
 */
import { setTimeout as delay } from "node:timers/promises";
import type { Image, Inventory } from "../cloud/inventory.ts";
import { ignoring } from "../cluster/api.ts";
import type { Flavor, Server, ServerRequest, Servers } from "../servers.ts";
import type { Objects, Resource } from "./objects.ts";

const POLL_MS = 150;
const FINALIZER = "sandbox/server";
/** The kubeadm provider adds this taint, and Cluster API removes it once it has labelled the Node. */
const UNINITIALIZED = { key: "node.cluster.x-k8s.io/uninitialized", effect: "NoSchedule" };

function registrationOf(config: Resource): Pick<ServerRequest, "nodeLabels" | "nodeTaints"> {
  const { kubeletExtraArgs: args = {}, taints = [] } = config.spec?.joinConfiguration?.nodeRegistration ?? {};
  const flag = Array.isArray(args) ? args.find(({ name }) => name === "node-labels")?.value : args["node-labels"];
  const labels = (flag?.split(",") ?? []).map((entry) => entry.split("="));
  return {
    nodeLabels: Object.fromEntries(labels.map(([key = "", value = ""]) => [key, value])),
    nodeTaints: [...taints, UNINITIALIZED],
  };
}

export class Provider {
  /** The next servers of these Machines go to ERROR with the message that this returns. */
  faultOf: (machine: Resource) => string | undefined = () => undefined;
  readonly #objects: Objects;
  readonly #servers: Servers;
  readonly #inventory: Inventory;
  /** By the uid of the infrastructure machine. */
  readonly #serverIds = new Map<string, string>();
  #stopped = false;
  readonly #running: Promise<void>;

  constructor(objects: Objects, servers: Servers, inventory: Inventory) {
    this.#objects = objects;
    this.#servers = servers;
    this.#inventory = inventory;
    this.#running = this.#run();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#running;
  }

  async #run(): Promise<void> {
    while (!this.#stopped) {
      const kinds = ["KubeadmConfig", "OpenStackMachine", "RackMachine"];
      const [configs = [], ...machines] = await Promise.all(kinds.map((kind) => this.#objects.list(kind)));
      const steps = [
        ...configs.map((each) => this.#bootstrap(each)),
        ...machines.flat().map((each) => this.#provide(each)),
      ];
      await Promise.all(steps.map((step) => step.catch(ignoring(404, 409))));
      await delay(POLL_MS);
    }
  }

  async #bootstrap({ metadata, status }: Resource): Promise<void> {
    if (status?.dataSecretName) return;
    const done =
      this.#objects.version === "v1beta2" ? { initialization: { dataSecretCreated: true } } : { ready: true };
    await this.#objects.patchStatus("KubeadmConfig", metadata.name, { ...done, dataSecretName: "join" });
  }

  async #provide(own: Resource): Promise<void> {
    const { kind, metadata } = own;
    const server = this.#servers.get(this.#serverIds.get(metadata.uid) ?? "");
    if (metadata.deletionTimestamp) {
      if (server) this.#servers.remove(server.id);
      else await this.#objects.patch(kind, metadata.name, { metadata: { finalizers: null } });
    } else if (server) await this.#report(own, server);
    else if (!this.#serverIds.has(metadata.uid)) await this.#boot(own);
  }

  async #boot(own: Resource): Promise<void> {
    const { kind, metadata } = own;
    const owner = metadata.ownerReferences?.find((each) => each.kind === "Machine");
    const machine = owner && (await this.#objects.get("Machine", owner.name));
    if (!machine?.spec?.bootstrap?.dataSecretName) return;
    const { configRef } = machine.spec.bootstrap;
    const config = configRef && (await this.#objects.get("KubeadmConfig", configRef.name));
    const found = this.#resolve(own);
    if (found instanceof Error) return this.#setReady(own, "InstanceCreateFailed", found.message);
    // The version makes this fail if the object is being deleted, which takes no new finalizer.
    const claim = { finalizers: [FINALIZER], resourceVersion: metadata.resourceVersion };
    await this.#objects.patch(kind, metadata.name, { metadata: claim });
    const { id } = this.#servers.create({
      name: metadata.name,
      imageId: found.image.id,
      behaviour: found.image.behaviour,
      flavor: found.flavor,
      zone: machine.spec.failureDomain ?? "nova",
      fault: this.faultOf(machine),
      providerId: kind === "RackMachine" ? `rack://Row-1/${metadata.name}` : undefined,
      ...(config ? registrationOf(config) : CONTROL_PLANE),
    });
    this.#serverIds.set(metadata.uid, id);
  }

  #resolve({ spec = {} }: Resource): { image: Image; flavor: Flavor } | Error {
    const { image = { id: spec.os?.image }, flavor = "m1.large", flavorID } = spec;
    const referenceOf = (given: typeof flavor): string =>
      typeof given === "string" ? given : (given.id ?? given.filter?.name ?? "");
    // The flavor is text in the provider's v1beta1, and an object in its v1beta2.
    if (spec.flavor && (typeof flavor === "string") !== (this.#objects.version === "v1beta1"))
      return new Error("spec.flavor has the wrong type");
    if (Object.keys(image).length !== 1) return new Error("spec.image must have exactly one property");
    try {
      return {
        image: this.#inventory.resolveImage(referenceOf(image)),
        flavor: this.#inventory.resolveFlavor(flavorID ?? referenceOf(flavor)),
      };
    } catch (error) {
      return error as Error;
    }
  }

  /** Like the real provider, this stops looking at a server once it is active. */
  async #report(own: Resource, server: Server): Promise<void> {
    const { kind, metadata, spec, status } = own;
    if (server.status === "ERROR") return this.#setReady(own, "InstanceStateError", server.fault ?? "");
    if (server.status !== "ACTIVE" || status?.addresses) return;
    if (!spec?.providerID) {
      await this.#objects.patch(kind, metadata.name, {
        spec: { providerID: server.providerId ?? `openstack:///${server.id}` },
      });
    }
    await this.#setReady(own, "Ready", "", {
      ...(this.#objects.version === "v1beta2" ? { initialization: { provisioned: true } } : { ready: true }),
      addresses: [{ type: "InternalIP", address: server.address }],
    });
  }

  async #setReady({ kind, metadata, status }: Resource, reason: string, message: string, more = {}): Promise<void> {
    if (status?.conditions?.[0]?.reason === reason) return;
    const ready = { status: reason === "Ready" ? "True" : "False", reason, message };
    const types = kind === "OpenStackMachine" ? ["Ready", "InstanceReady"] : ["Ready"];
    const conditions = types.map((type) => ({ ...ready, type, lastTransitionTime: new Date().toISOString() }));
    await this.#objects.patchStatus(kind, metadata.name, { ...more, conditions });
  }
}

const CONTROL_PLANE = {
  nodeLabels: { "node-role.kubernetes.io/control-plane": "" },
  nodeTaints: [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }],
};
