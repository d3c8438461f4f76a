/** Defines the keys that say how to reach a cluster. */
import { z } from "zod";

/** Its messages never quote the value, which may be a credential. */
export const requiredText = (expected: string): z.ZodType<string, string> =>
  z
    .custom<string>()
    .transform((written: unknown, context) => {
      const text = typeof written === "number" ? String(written) : written;
      if (typeof text === "string" && text.trim() !== "") return text;
      const found = text === undefined ? "is missing" : "is empty or not text";
      context.addIssue({ code: "custom", message: `${found}. Give ${expected}.` });
      return z.NEVER;
    })
    .meta({ scalarType: "string" });

export const trimmedText = (expected: string): z.ZodType<string, string> =>
  requiredText(expected).transform((text) => text.trim());

export const accessShape = {
  cluster: trimmedText("the name or uuid of a Magnum cluster").meta({
    description:
      "Give a Magnum cluster's name or uuid, which is resolved once, any name for [Nova pools](../guides/nova.md), or the `namespace/name` of a [Cluster API](../guides/cluster-api.md) cluster. A pool cannot move to another cluster.",
  }),
  cloud: trimmedText("the name of a cloud in clouds.yaml").optional().meta({
    description: "This entry of `clouds.yaml` holds the [OpenStack credentials](openstack.md).",
    defaultText: "`OS_CLOUD`, else the other `OS_*` variables",
  }),
  region: trimmedText("the name of an OpenStack region").optional().meta({
    description: "This is the OpenStack region.",
    defaultText: "that of the credentials",
  }),
  // A kubeconfig is not trimmed, because the indentation of its first line has meaning.
  kubeconfig: requiredText("the path or the text of a kubeconfig").optional().meta({
    description: "Give a path, or the text itself. It is stored as a secret.",
    defaultText: "`KUBECONFIG`, else `~/.kube/config`",
  }),
  context: trimmedText("the name of a context in the kubeconfig").optional().meta({
    description: "This is a context in the kubeconfig.",
    defaultText: "the current one",
  }),
  managementKubeconfig: requiredText("the path or the text of a kubeconfig").optional().meta({
    description:
      "Give the path or the text of the kubeconfig for [Cluster API's](../guides/cluster-api.md) management cluster. It is stored as a secret.",
    defaultText: "`NODE_ROLLOUT_MANAGEMENT_KUBECONFIG`, else `KUBECONFIG`, else `~/.kube/config`",
  }),
  managementContext: trimmedText("the name of a context in the management cluster's kubeconfig").optional().meta({
    description: "This is a context in that kubeconfig.",
    defaultText: "the current one",
  }),
};

/** These may hold a credential. */
export const SECRET_ACCESS_KEYS: readonly (keyof typeof accessShape)[] = ["kubeconfig", "managementKubeconfig"];
