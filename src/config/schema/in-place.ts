import { section } from "./objects.ts";
import * as value from "./values.ts";

export const inPlaceSchema = section({
  method: value.choice("rebuild", "hook", "reboot").meta({
    description:
      "`rebuild` has Nova rebuild each server with the pool's image. `hook` runs the `update` hooks. `reboot` has Nova reboot each server.",
  }),
  version: value
    .name("the version that the update hooks bring")
    .optional()
    .meta({ description: "With `hook`, an updated node reports this version. A change updates every node." }),
  versionFrom: value.choice("osImage", "kernelVersion", "kubeletVersion").default("osImage").meta({
    description:
      "This field of the Node's `nodeInfo` must contain `version`. It is `osImage`, `kernelVersion` or `kubeletVersion`.",
  }),
})
  .superRefine(({ method, version }, context) => {
    if ((method === "hook") === (version !== undefined)) return;
    const message =
      method === "hook"
        ? "is missing. Give the version that a node reports once it is updated."
        : `has no use with method ${method}, where ${method === "rebuild" ? "the image" : "revision"} tells. Remove it.`;
    context.addIssue({ code: "custom", path: ["version"], message });
  })
  .meta({
    objectType: { name: "InPlace", description: "These settings say how a pool updates the servers that it has." },
  });
