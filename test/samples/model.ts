/** Rebuilds a sample's cluster in memory. What was stored is copied as it is, and read by today's code alone. */
import { MAGNUM_POOL_LABEL } from "../../src/drivers/magnum/group-mapping.ts";
import { ownershipOf } from "../../src/drivers/nova/server-metadata.ts";
import { buildTemplate, drivers } from "../../src/drivers/index.ts";
import { DEFAULT_CLOUD } from "../../src/engine/simulation/cloud.ts";
import { FaultyWorld } from "../support/model/faulty-world.ts";
import { parsePool } from "../../src/config/schema/pool.ts";
import { InvariantChecker } from "../support/model/index.ts";
import { daemonSet, objectsOf as workloadObjects, templateOf } from "../support/model/workloads.ts";
import * as make from "../support/objects.ts";
import { journalText } from "./samples.ts";

const POOL = "workers";

function groupsOf({ nodeGroups, servers }) {
  const ofMagnum = nodeGroups
    .filter(({ role }) => role !== "master")
    .map(({ name, labels, serverIds }) => [
      name,
      labels[MAGNUM_POOL_LABEL],
      servers.filter(({ id }) => serverIds.includes(id)),
    ]);
  const ofNova = [...Map.groupBy(servers.filter(ownershipOf), (server) => ownershipOf(server).group)].map(
    ([name, own]) => [...[name, ownershipOf(own[0]).pool, own]],
  );
  return [...ofMagnum, ...ofNova].map(([name, madeFor, own]) => ({
    flavor: own[0].flavor,
    group: {
      ...{ name, madeFor, size: own.length, imageId: own[0].imageId, controlPlane: false, staleNodes: [] },
      ...{ settings: DEFAULT_CLOUD.defaultSettings, can: DEFAULT_CLOUD.can, status: "stable" },
      members: own.map(({ id, name, imageId }) => ({ id, name, imageId, status: "running" })),
    },
  }));
}

function objectsOf({ nodes, servers, pods }, members) {
  const web = pods.filter(({ app }) => app === "web");
  const hosts = servers.filter(({ id }) => members.includes(id));
  const nodeOf = ({ id, node }) => {
    const { metadata, bootId } = nodes.find((each) => each.metadata.name === node);
    return make.node(node, { serverId: id, labels: metadata.labels, bootId });
  };
  const podOf = ({ node, ready }, index) =>
    make.pod(`web-${index}`, { nodeName: node, ready, phase: ready ? "Running" : "Pending", revision: "1" });
  return [...hosts.map(nodeOf), make.workload("web", { replicas: web.length }), make.budget("web"), ...web.map(podOf)];
}

/** As a runner's doing, so that the checker expects it to be undone. */
function replayNodeStates(world: FaultyWorld, { nodes, servers }): Promise<void> {
  const call = { kind: "cluster.patchNode", subject: "", signal: new AbortController().signal, latencyMs: 0 } as const;
  const replay = world.calls.make(call, () => {
    for (const { metadata, spec } of nodes.filter((node) => world.store.nodes.has(node.metadata.name))) {
      const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) =>
        /^(node-rollout|cluster-auto)/.test(key),
      );
      const taints = (spec.taints ?? []).filter(({ key }) => !/not-ready|unreachable/.test(key));
      const marked = { annotations: Object.fromEntries(annotations), taints, cordoned: spec.unschedulable ?? false };
      world.store.updateNode(metadata.name, marked);
    }
    for (const { id, status, imageId } of servers) if (status === "REBUILD") world.servers.restart(id, { imageId });
  });
  return world.clock.run(replay);
}

/** `goal` is what the sample's config asks for, as today's code works it out. */
export async function rebuild(sample) {
  const text = journalText(sample, POOL);
  const { owner, operation } = JSON.parse(text);
  const groups = groupsOf(sample);
  const members = groups.flatMap(({ group }) => group.members.map(({ id }) => id));
  const objects = objectsOf(sample, members).map(make.changeOf);
  const world = new FaultyWorld({ now: operation.startedAt + 60_000 }).seed({
    objects,
    groups,
    journals: new Map([[POOL, text]]),
  });
  if (sample.balancerMembers) {
    const routers = daemonSet("router");
    world.controllers.adopt(templateOf(routers));
    world.clock.runInPast(() => world.seed({ objects: workloadObjects(routers, world.clock.now()) }));
  }
  const spec = parsePool(POOL, sample.pools[POOL]);
  if (spec.controlPlane) world.etcd.runOn(POOL, []);
  const checker = new InvariantChecker(world, new Map(groups.map(({ group }) => [group.name, POOL])));
  await replayNodeStates(world, sample);
  return {
    world,
    checker,
    goal: {
      kind: "apply",
      spec,
      owner,
      driverRules: drivers.rulesOf(drivers.ofConfig(spec)),
      template: buildTemplate(spec, spec.image, groups[0].flavor),
    },
  };
}
