/** Names a pool that must have run an image before another pool takes it. */
import type { z } from "zod";
import { requiredText, trimmedText } from "./access.ts";
import { section } from "./objects.ts";
import * as value from "./values.ts";

export const upstreamSchema = section({
  cluster: trimmedText("the name of the other pool's cluster").optional().meta({
    description: "This is the other pool's cluster. A name out of `clusters` brings its kubeconfig and its context.",
    defaultText: "this pool's",
  }),
  pool: value.poolName.optional().meta({ description: "This is the other pool.", defaultText: "this pool's name" }),
  kubeconfig: requiredText("the path or the text of a kubeconfig").optional().meta({
    description: "Give the path or the text of a kubeconfig for `cluster`. It is stored as a secret.",
    defaultText: "`KUBECONFIG`, else `~/.kube/config`",
  }),
  context: trimmedText("the name of a context in the kubeconfig").optional().meta({
    description: "This is a context in that kubeconfig.",
    defaultText: "the current one",
  }),
  after: value.duration.meta({ description: "The other pool must have run the image this long." }),
})
  .superRefine(({ cluster, pool, kubeconfig, context }, issues) => {
    const refuse = (key: string, message: string): void => issues.addIssue({ code: "custom", path: [key], message });
    const hasAccess = (kubeconfig ?? context) !== undefined;
    if (cluster !== undefined && !hasAccess)
      refuse("context", `is missing. Give a kubeconfig or a context that leads to cluster ${cluster}.`);
    else if (cluster === undefined && hasAccess)
      refuse("cluster", "is missing. Name the cluster that the kubeconfig leads to.");
    else if ((cluster ?? pool) === undefined) refuse("pool", "is missing. Name another pool, another cluster or both.");
  })
  .meta({
    objectType: { name: "Upstream", description: "This pool takes an image only after the other pool has run it." },
  });

export type Upstream = z.output<typeof upstreamSchema>;
