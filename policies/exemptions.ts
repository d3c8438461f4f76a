import type { PolicyConfigSchema, ResourceValidation } from "@pulumi/policy";

export const exemptionSchema: PolicyConfigSchema = {
  properties: { exemptStacks: { type: "array", items: { type: "string" }, default: [] } },
};

const stackOf = (urn: string): string => /^urn:pulumi:(.*?)::/.exec(urn)?.[1] ?? "";

/** Applies a validation to one type of resource, in every stack that the policy's config does not exempt. */
export const unlessExempt =
  (type: string, validate: ResourceValidation): ResourceValidation =>
  (args, report) => {
    if (args.type !== type) return undefined;
    const { exemptStacks = [] } = args.getConfig<{ exemptStacks?: readonly string[] }>();
    return exemptStacks.includes(stackOf(args.urn)) ? undefined : validate(args, report);
  };
