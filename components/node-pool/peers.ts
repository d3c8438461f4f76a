/** Tells each pool about the others, since Pulumi shows a provider one resource at a time. */
import { setImmediate } from "node:timers/promises";
import * as pulumi from "@pulumi/pulumi";
import { type ClusterArgs, hasSameClusterArgs, isSameCluster } from "./access.ts";
import type { PeerPool } from "./contract.ts";
import { hasOutputs } from "../outputs.ts";

interface PoolDeclaration {
  readonly name: string;
  readonly pool: unknown;
  readonly cluster: ClusterArgs;
  readonly dependsOn: unknown;
}

type Declarations = Map<unknown, PoolDeclaration>;

/** The Automation API runs many programs in one process. Each run has a stack resource of its own. */
const declarationsByRun = new WeakMap<object, Declarations>();
const NO_STACK = {};

function declarationsOfThisRun(): Declarations {
  const run = pulumi.runtime.getStackResource() ?? NO_STACK;
  const declarations = declarationsByRun.get(run) ?? new Map<unknown, PoolDeclaration>();
  declarationsByRun.set(run, declarations);
  return declarations;
}

/** Two pools of one name show that there are two clusters, so then an argument that is left out is a difference too. */
function inClusterOf({ cluster }: PoolDeclaration, declared: Declarations): Declarations {
  const likely = [...declared].filter(([, other]) => isSameCluster(other.cluster, cluster));
  const hasNamesakes = new Set(likely.map(([, { name }]) => name)).size < likely.length;
  return new Map(hasNamesakes ? likely.filter(([, other]) => hasSameClusterArgs(other.cluster, cluster)) : likely);
}

/** Records a pool, and resolves to the pools of its cluster once the program has had its turn to declare them. */
export async function registerPeer(resource: object, declaration: PoolDeclaration): Promise<PeerPool[]> {
  const declared = declarationsOfThisRun();
  declared.set(resource, declaration);
  await setImmediate();
  const awaited = [declaration.dependsOn].flat();
  const peers = inClusterOf(declaration, declared);
  return [...peers.values()].map(({ name, pool, dependsOn }) => ({
    name,
    // Arguments with outputs are left out, because an output of this pool would make each pool wait for the other.
    pool: hasOutputs(pool) ? undefined : pool,
    dependsOn: [dependsOn].flat().flatMap((dependency) => peers.get(dependency)?.name ?? []),
    awaitsResource: [dependsOn ?? []].flat().some((other) => !declared.has(other) && !awaited.includes(other)),
  }));
}
