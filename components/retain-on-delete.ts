/**
 * Hands `retainOnDelete` down from a component to all that is below it. Pulumi's engine does so only from 3.158:
 * https://github.com/pulumi/pulumi/blob/v3.158.0/pkg/resource/deploy/source_eval.go (inheritFromParent).
 * Older engines inherit `deletedWith` and the SDK inherits `protect`, so those two need no help.
 */
import type { ComponentResourceOptions, Resource, ResourceTransformation } from "@pulumi/pulumi";

const retention = new WeakMap<Resource, boolean>();

const inherit: ResourceTransformation = ({ resource, props, opts }) => {
  const retainOnDelete = opts.retainOnDelete ?? (opts.parent && retention.get(opts.parent));
  if (retainOnDelete === undefined) return undefined;
  retention.set(resource, retainOnDelete);
  return { props, opts: { ...opts, retainOnDelete } };
};

/** Extends a component's options so that each resource below it inherits `retainOnDelete`, unless it sets its own. */
export const withInheritedRetention = (opts: ComponentResourceOptions): ComponentResourceOptions => ({
  ...opts,
  transformations: [...(opts.transformations ?? []), inherit],
});
