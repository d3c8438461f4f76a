import * as pulumi from "@pulumi/pulumi";
import { DRAIN_TYPE, GUARD_TYPE, INSTANCE_TYPE, NODE_GROUP_TYPE } from "../../src/config/resource-types.ts";
import type { DrainGuardArgs } from "./args.ts";
import type { DrainInputs } from "./contract.ts";
import { withInheritedRetention } from "../retain-on-delete.ts";
import { secretOutputs, withSecretsMarked } from "../secrets.ts";

/** PROVIDER in ../node-pool/rollout-resource.ts explains this stub. */
const PROVIDER =
  'exports.handler = () => require("node:module").createRequire(process.cwd() + "/")("pulumi-node-rollout/provider").guard;';

/**
 * For each type, the inputs that the OpenStack provider changes in place by rebuilding, rebooting or removing servers.
 * They must force a replacement, because only a delete triggers a drain.
 */
const DISRUPTIVE_INPUTS: Readonly<Record<string, readonly string[] | undefined>> = {
  [INSTANCE_TYPE]: ["imageId", "imageName", "flavorId", "flavorName", "personalities"],
  [NODE_GROUP_TYPE]: ["nodeCount"],
};

type Outputs = Partial<Record<"id" | "name" | "clusterId" | "region", pulumi.Output<string | undefined>>>;

/** The resources that have a guard. Where guards are nested, the innermost one runs first and claims the resource. */
const guardedResources = new WeakSet<pulumi.Resource>();

class DrainResource extends pulumi.CustomResource {
  constructor(
    name: string,
    props: Record<Exclude<keyof DrainInputs, "__provider">, unknown>,
    opts: pulumi.CustomResourceOptions,
  ) {
    super(DRAIN_TYPE, name, { ...props, __provider: PROVIDER }, opts);
  }
}

function declareDrain(guard: string, args: DrainGuardArgs, subject: pulumi.ResourceTransformationArgs): DrainResource {
  const { cluster, cloud, region, kubeconfig, context, ...settings } = args;
  const { resource, name, type, opts } = subject;
  const outputs = resource as Outputs;
  const isGroup = type === NODE_GROUP_TYPE;
  const props = {
    resourceId: outputs.id,
    nodeGroup: isGroup ? outputs.name : undefined,
    access: {
      cluster: isGroup ? outputs.clusterId : cluster,
      cloud,
      region: region ?? outputs.region?.apply((own) => own || undefined),
      context,
      kubeconfig: kubeconfig && pulumi.secret(kubeconfig),
    },
    settings: withSecretsMarked(settings),
    retained: opts.retainOnDelete,
    __origin: { urn: pulumi.createUrn(name, DRAIN_TYPE, resource), guard },
  };
  return new DrainResource(name, props, {
    parent: resource,
    additionalSecretOutputs: secretOutputs("settings", settings),
    // The drain of a retained resource is still deleted, because that delete undoes any unfinished drain of its nodes.
    retainOnDelete: opts.retainOnDelete ? false : undefined,
  });
}

function guardTransformation(
  guard: string,
  args: DrainGuardArgs,
  formerParent: pulumi.Resource | undefined,
): pulumi.ResourceTransformation {
  return (subject) => {
    const { resource, type, props } = subject;
    const opts: pulumi.ResourceOptions = { ...subject.opts };
    // Moving a resource under the guard must not replace it.
    const isChild = opts.parent instanceof DrainGuard && !guardedResources.has(resource);
    if (isChild) opts.aliases = [...(opts.aliases ?? []), { parent: formerParent ?? pulumi.rootStackResource }];
    const inputs = DISRUPTIVE_INPUTS[type];
    const isManaged = opts.id === undefined && opts.urn === undefined;
    if (inputs && isManaged && !guardedResources.has(resource)) {
      opts.replaceOnChanges = [...(opts.replaceOnChanges ?? []), ...inputs];
      // The drain is declared later, because the resource is still in its constructor and has no outputs yet.
      queueMicrotask(() => declareDrain(guard, args, subject));
    }
    guardedResources.add(resource);
    return { props, opts };
  };
}

/**
 * Drains the Kubernetes nodes of each `openstack.compute.Instance` and `openstack.containerinfra.NodeGroup` below it,
 * before Pulumi deletes or replaces that resource. A change that would rebuild or shrink one in place replaces it.
 *
 * @example
 * ```ts
 * const guard = new DrainGuard("workers");
 * new openstack.compute.Instance("worker-1", { imageId, flavorName: "m1.large", userData }, { parent: guard });
 * ```
 */
export class DrainGuard extends pulumi.ComponentResource {
  constructor(name: string, args: DrainGuardArgs = {}, opts: pulumi.ComponentResourceOptions = {}) {
    const guard = guardTransformation(name, args, opts.parent);
    const childrenOnly: pulumi.ResourceTransformation = (subject) =>
      subject.type === GUARD_TYPE ? undefined : guard(subject);
    const { transformations = [] } = withInheritedRetention(opts);
    super(GUARD_TYPE, name, {}, { ...opts, transformations: [...transformations, childrenOnly] });
    this.registerOutputs();
  }
}
