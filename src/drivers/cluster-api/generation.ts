/** Works out the objects of a new generation from those of the MachineDeployment that it copies. */
import {
  CLUSTER_NAME_LABEL,
  DELETE_MACHINE_ANNOTATION,
  DEPLOYMENT_NAME_LABEL,
  type Fields,
  type Kind,
  kindOf,
  MACHINE_DEPLOYMENT,
  MACHINE_HEALTH_CHECK,
  PAUSED_ANNOTATION,
  type RawMachineDeployment,
  type RawMachineHealthCheck,
  type RawReference,
  type RawResource,
  type RawTemplate,
} from "../../clients/cluster-api/objects.ts";
import { pickLabels, transformSelector } from "../../clients/kubernetes/transform/selectors.ts";
import type { Labels } from "../../engine/model/cluster.ts";
import { POOL_LABEL } from "../../engine/model/node-state.ts";
import { matches } from "../../engine/model/selectors.ts";
import type { GroupRequest } from "../../engine/ports.ts";
import { isCapacityKey, isRangeKey } from "./autoscaler.ts";
import { flavorIn, withFlavor, withImage } from "./infrastructure.ts";
import { GENERATION_LABEL, objectNameOf } from "./marks.ts";
import { isOwnersKey } from "./ownership.ts";
import { withRegistration } from "./registration.ts";
import { fieldsOf } from "./template.ts";
import { isCopiedToNode } from "./view.ts";

export interface Source {
  readonly deployment: RawMachineDeployment;
  readonly infrastructure: RawTemplate;
  readonly bootstrap: RawTemplate | undefined;
  /** All of the cluster's. */
  readonly healthChecks: readonly RawMachineHealthCheck[];
  /** False if the source goes on running beside the pool. */
  readonly belongsToPool: boolean;
}

export interface NewObject {
  readonly kind: Kind;
  readonly manifest: { readonly metadata: Fields; readonly spec: Fields };
}

/** These describe the history or the state of the one object that has them. */
const isStateKey = (key: string): boolean =>
  [PAUSED_ANNOTATION, DELETE_MACHINE_ANNOTATION].includes(key) ||
  /^(kubectl\.kubernetes\.io|machinedeployment\.clusters\.x-k8s\.io)\/|^cluster\.x-k8s\.io\/(conversion-data|cloned-from-.+)$/.test(
    key,
  );

const inheritable = (keys: Labels | undefined): Labels =>
  pickLabels(keys, (key) => !isOwnersKey(key) && !isStateKey(key) && !isRangeKey(key));

class GenerationBuilder {
  readonly #source: Source;
  readonly #request: GroupRequest;
  readonly #name: string;
  readonly #selector: { readonly matchLabels: Labels };

  constructor(source: Source, request: GroupRequest) {
    const { clusterName } = source.deployment.spec;
    this.#source = source;
    this.#request = request;
    this.#name = objectNameOf(clusterName, request.name);
    this.#selector = { matchLabels: { [CLUSTER_NAME_LABEL]: clusterName, [DEPLOYMENT_NAME_LABEL]: this.#name } };
  }

  /** The MachineDeployment comes last, so that the others exist whenever it does. */
  objects(): NewObject[] {
    const { infrastructure, bootstrap } = this.#source;
    const { imageId, flavor, template, settings } = this.#request;
    const withNewImage = withImage(infrastructure.spec.template.spec ?? {}, imageId, fieldsOf(template).imagePath);
    const copies = [this.#templateCopy(infrastructure, withFlavor(infrastructure.kind, withNewImage, flavor.name))];
    if (bootstrap) {
      const { spec, annotations } = withRegistration(bootstrap, settings);
      copies.push(this.#templateCopy(bootstrap, spec, annotations));
    }
    return [...copies, ...this.#healthChecks(), this.#deployment()];
  }

  #metadataOf({ metadata }: RawResource<unknown, unknown>, annotations = inheritable(metadata.annotations)): Fields {
    const { name: group, pool } = this.#request;
    const labels = { ...inheritable(metadata.labels), ...this.#selector.matchLabels };
    return { name: this.#name, labels: { ...labels, [POOL_LABEL]: pool, [GENERATION_LABEL]: group }, annotations };
  }

  #templateCopy(original: RawTemplate, spec: Fields, annotations: Labels = {}): NewObject {
    const metadata = this.#metadataOf(original, { ...inheritable(original.metadata.annotations), ...annotations });
    const template = { ...original.spec.template, spec };
    return { kind: kindOf(original), manifest: { metadata, spec: { ...original.spec, template } } };
  }

  /** The autoscaler counts every Machine that a MachineDeployment selects, so one that goes on running selects none of ours. */
  #machineLabels(): Labels {
    const { deployment, belongsToPool } = this.#source;
    const selected = belongsToPool ? {} : (deployment.spec.selector.matchLabels ?? {});
    const labels = inheritable(deployment.spec.template.metadata?.labels);
    return {
      ...pickLabels(labels, (key) => !Object.hasOwn(selected, key) || isCopiedToNode(key)),
      ...this.#selector.matchLabels,
    };
  }

  /** A health check that selects the source's Machines, and would miss the new ones, is copied. */
  #healthChecks(): NewObject[] {
    const { deployment, healthChecks } = this.#source;
    const before = { ...deployment.spec.template.metadata?.labels, [DEPLOYMENT_NAME_LABEL]: deployment.metadata.name };
    return healthChecks
      .filter(({ spec }) => {
        const selector = transformSelector(spec.selector);
        return matches(selector, before) && !matches(selector, this.#machineLabels());
      })
      .map((original, index) => ({
        kind: MACHINE_HEALTH_CHECK,
        manifest: {
          metadata: { ...this.#metadataOf(original), name: index === 0 ? this.#name : `${this.#name}.${index + 1}` },
          spec: { ...original.spec, selector: this.#selector },
        },
      }));
  }

  #deployment(): NewObject {
    const { deployment, infrastructure } = this.#source;
    const { size, flavor, template } = this.#request;
    const { metadata: machine, spec: own } = deployment.spec.template;
    const renamed = ({ apiVersion, apiGroup, kind }: RawReference): Fields => ({
      apiVersion,
      apiGroup,
      kind,
      name: this.#name,
    });
    const keepsFlavor = flavor.name === flavorIn(infrastructure.kind, infrastructure.spec.template.spec ?? {});
    const annotations = pickLabels(
      inheritable(deployment.metadata.annotations),
      (key) => keepsFlavor || !isCapacityKey(key),
    );
    const machineSpec = {
      ...own,
      version: fieldsOf(template).version ?? own.version,
      infrastructureRef: renamed(own.infrastructureRef),
      bootstrap: { ...own.bootstrap, configRef: own.bootstrap.configRef && renamed(own.bootstrap.configRef) },
    };
    const spec = {
      ...deployment.spec,
      replicas: size,
      paused: undefined,
      selector: this.#selector,
      template: {
        metadata: { labels: this.#machineLabels(), annotations: inheritable(machine?.annotations) },
        spec: machineSpec,
      },
    };
    return { kind: MACHINE_DEPLOYMENT, manifest: { metadata: this.#metadataOf(deployment, annotations), spec } };
  }
}

/** In the order in which they are to be created. */
export const generationObjects = (source: Source, request: GroupRequest): NewObject[] =>
  new GenerationBuilder(source, request).objects();
