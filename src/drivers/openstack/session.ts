import type { OpenStack } from "../../clients/openstack/index.ts";
import { Octavia } from "../../clients/openstack/octavia.ts";
import { isUuid } from "../../config/schema/values.ts";
import type { Template } from "../../engine/journal.ts";
import type { CloudView, Flavor, Image, Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { Catalog } from "../../engine/ports.ts";
import type { BalancerPort } from "../../hooks/ports.ts";
import { AsyncCache } from "../../lib/async-cache.ts";
import type { FieldError } from "../../lib/errors.ts";
import { allOrFieldErrors, catchFieldErrors } from "../../lib/field-errors.ts";
import type { Cluster, DriverContext, Login } from "../plugin.ts";
import { openStackClient } from "./client.ts";
import { standaloneCluster } from "./cluster-identity.ts";
import { MAGNUM_DRIVER } from "./conventions.ts";

/**
 * The sessions of Magnum and Nova extend this class. It reads each cluster, image and flavor once, however many pools
 * ask.
 */
export abstract class OpenStackSession implements Catalog {
  protected readonly context: DriverContext;
  readonly #clusters = new AsyncCache<Cluster | undefined>();
  readonly #images = new AsyncCache<Image>();
  readonly #flavors = new AsyncCache<Flavor>();
  readonly #views = new WeakMap<readonly Node[], AsyncCache<CloudView>>();

  constructor(context: DriverContext) {
    this.context = context;
  }

  async login(): Promise<Login> {
    const { projectId, region, source } = await this.cloud();
    return { projectId, region, source };
  }

  image(reference: string): Promise<Image> {
    return this.#images.get(reference, async () => (await this.cloud()).catalog.image(reference));
  }

  async newerImage({ image, imageId }: Template): Promise<Image | undefined> {
    return (await this.cloud()).clients.glance.newerNamed(image, imageId);
  }

  flavor(reference: string): Promise<Flavor> {
    return this.#flavors.get(reference, async () => (await this.cloud()).catalog.flavor(reference));
  }

  async bootErrors({ imageId, flavor }: Template): Promise<readonly FieldError[]> {
    return (await catchFieldErrors(allOrFieldErrors([this.image(imageId), this.flavor(flavor.id)]))).fieldErrors;
  }

  async readServer(id: string): Promise<Member | undefined> {
    return (await this.cloud()).readServer(id);
  }

  loadBalancers(): Promise<BalancerPort> {
    return openLoadBalancers(this.context);
  }

  protected cloud(): Promise<OpenStack> {
    return this.context.client(openStackClient);
  }

  protected async findMagnumCluster(reference: string): Promise<Cluster | undefined> {
    const cluster = await this.#clusters.get(reference, async () => {
      const found = await (await this.cloud()).findCluster(reference);
      return found && { uuid: found.uuid, name: found.name, driver: MAGNUM_DRIVER };
    });
    return cluster && this.#clusters.get(cluster.uuid, () => Promise.resolve(cluster));
  }

  /** Returns Magnum's cluster, or else the name under which Nova pools would be kept. It needs no Kubernetes. */
  protected async locateInCloud(reference: string): Promise<Cluster> {
    const cloud = await this.cloud();
    const standalone = standaloneCluster({ cluster: reference, project: cloud.projectId });
    const found = (await cloud.hasMagnum()) ? await this.findMagnumCluster(reference) : undefined;
    return found ?? (isUuid(reference) ? { ...standalone, uuid: reference } : standalone);
  }

  /** Callers that pass the same array of nodes and the same key share one read. */
  protected sharedView(nodes: readonly Node[], key: string, read: () => Promise<CloudView>): Promise<CloudView> {
    const views = this.#views.get(nodes) ?? new AsyncCache<CloudView>();
    this.#views.set(nodes, views);
    return views.get(key, read);
  }
}

export async function openLoadBalancers(context: DriverContext): Promise<BalancerPort> {
  const cloud = await context.client(openStackClient);
  const serverExists = async (id: string): Promise<boolean> => (await cloud.readServer(id)) !== undefined;
  return Object.assign(new Octavia(cloud.session), { serverExists });
}
