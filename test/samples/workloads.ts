import { autoscaler } from "../sandbox/controllers/manifests.ts";
import { deployment } from "../sandbox/workloads.ts";

export const WEB = deployment("web", { replicas: 6, budget: { maxUnavailable: 1 } });

/** The singleton is surged and the autoscaler parked. */
export const SHOP = [WEB, deployment("cart"), autoscaler("--nodes=1:5:default-worker")];
