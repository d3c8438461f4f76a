import { openTofu, pulumiPlugin, pulumiProgram as frontEnd } from "../front-ends.ts";
import { privateCluster } from "./agent.ts";
import { clusterApi } from "./cluster-api.ts";
import { magnum } from "./magnum.ts";
import { controlPlane, joinedByKubeadm, rebuiltInPlace } from "./nova.ts";
import { besideDatabaseOperators, besideStorageOperators } from "./operators.ts";
import type { Setup } from "./setup.ts";

export const SETUPS: readonly Setup[] = [
  { name: "magnum-heat", frontEnd, build: magnum("heat") },
  { name: "magnum-cluster-api", frontEnd, build: magnum("vexxhost") },
  { name: "nova", frontEnd, build: joinedByKubeadm },
  // The product has no login to OpenStack here, and so sees no quota.
  { name: "cluster-api", frontEnd, build: clusterApi, spared: ["expired-tokens", "no-quota"] },
  { name: "two-pools", frontEnd, build: magnum("heat", { workers: 2, others: 2 }) },
  {
    name: "in-place",
    frontEnd,
    build: rebuiltInPlace,
    pace: "inPlace",
    spared: ["server-error", "no-quota"],
    neverReached: ["boot", "proof"],
  },
  // With a member dead, a control plane's rollout stops by design.
  { name: "control-plane", frontEnd, build: controlPlane, pace: "oneByOne", spared: ["dead-node"] },
  // A second run only joins the agent's, which has its own hooks and keeps its login from round to round.
  {
    name: "agent",
    frontEnd,
    build: privateCluster,
    hasAgent: true,
    spared: ["two-runners", "lost-lease", "hung-hook", "expired-tokens"],
  },
  { name: "plugin", frontEnd: pulumiPlugin, build: magnum("heat") },
  { name: "opentofu", frontEnd: openTofu, build: magnum("heat") },
  // A dead node harms what these operators protect, whatever the rollout does.
  { name: "storage-operators", frontEnd, build: besideStorageOperators, spared: ["dead-node"] },
  { name: "database-operators", frontEnd, build: besideDatabaseOperators, spared: ["dead-node"] },
];
