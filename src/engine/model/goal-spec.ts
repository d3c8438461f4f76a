import type { BasePoolSpec } from "../../config/schema/base-pool.ts";

/** The keys of a pool's config that still matter while its servers go. Only a pool that has a config has them. */
export type PoolOnlyKey = "size" | "adopt" | "renamedFrom" | "controlPlane" | "inPlace";

/** The settings that a decision may read whatever the kind of its goal. */
export type GoalSpec = Pick<BasePoolSpec, "name" | "rollout" | "hooks"> & Partial<Pick<BasePoolSpec, PoolOnlyKey>>;
