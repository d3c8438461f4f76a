import type { Policies } from "@pulumi/policy";
import { budgetsAllowEviction } from "./budgets.ts";
import { drainBeforeDelete } from "./drain-before-delete.ts";
import { allowedImages, pinImagesById } from "./images.ts";
import { keepPromises } from "./keep-promises.ts";
import { protectControlPlane } from "./protect-control-plane.ts";
import { requiredHooks } from "./required-hooks.ts";
import { rolloutLimits } from "./rollout-limits.ts";

export const rules: Policies = [
  drainBeforeDelete,
  keepPromises,
  pinImagesById,
  allowedImages,
  rolloutLimits,
  requiredHooks,
  protectControlPlane,
  budgetsAllowEviction,
];
