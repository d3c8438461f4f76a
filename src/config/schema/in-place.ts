import { section } from "./objects.ts";
import * as value from "./values.ts";

export const inPlaceSchema = section({
  /** A Nova rebuild with the pool's image, or the pool's `update` hooks. */
  method: value.choice("rebuild", "hook"),
  version: value.name("the version that the update hooks bring").optional(),
  versionFrom: value.choice("osImage", "kernelVersion", "kubeletVersion").default("osImage"),
}).superRefine(({ method, version }, context) => {
  if ((method === "hook") === (version !== undefined)) return;
  const message =
    method === "hook"
      ? "is missing. Give the version that a node reports once it is updated."
      : "has no use with method rebuild, where the image tells. Remove it.";
  context.addIssue({ code: "custom", path: ["version"], message });
});
