/** A cluster on the model, with the real engine and a guard's provider. */
import assert from "node:assert/strict";
import { DrainProvider } from "../../../components/provider/drain-guard.ts";
import { ProgressReporter } from "../../../components/provider/reporter.ts";
import { PoolService } from "../../../src/service/pool-service.ts";
import { DEFAULT_DRAIN_SETTINGS } from "../../../src/config/schema/drain-settings.ts";
import { RolloutError } from "../../../src/lib/errors.ts";
import { Runner } from "../../../src/engine/runner.ts";
import { deployment, scenario } from "../../support/model/index.ts";
import { onFakeOpenStack } from "../../support/fake-openstack.ts";

export const CLUSTER = { uuid: "uuid-1", name: "prod" };
export const SCOPE = { projectId: "shop", region: "one" };
const WEB = deployment("web", 6, { maxUnavailable: 1 });

export class GuardFixture {
  clusters = [CLUSTER];
  lines = [];
  loops = 0;
  isReachable = true;
  seesServers = true;
  scope = SCOPE;

  constructor(sim) {
    this.sim = sim;
    this.newUpdate();
  }

  /** Each `pulumi` command has a provider process of its own. */
  newUpdate(env = {}) {
    const { world } = this.sim;
    const portsFor = (signal) => world.portsFor(signal, { graceful: true });
    const { clock } = portsFor(new AbortController().signal);
    const close = () => undefined;
    this.service = new PoolService({
      clock,
      ...onFakeOpenStack(async (_, signal) => ({
        source: "the model",
        ...this.scope,
        findCluster: async (reference) => this.clusters.find(({ uuid, name }) => [uuid, name].includes(reference)),
        driverFor: async () => portsFor(signal).driver,
        readServer: async (id) => (this.seesServers ? portsFor(signal).driver.readServer(id) : undefined),
        close,
      })),
      kubernetes: async (_, signal) => {
        if (!this.isReachable) throw new RolloutError("KubernetesUnreachable", "Kubernetes is down.");
        return { ...portsFor(signal), eventRecorders: [], close };
      },
      hooks: (_, signal) => portsFor(signal).hooks,
      etcd: (_, signal) => portsFor(signal).etcd,
      loop: async (ports, options) => {
        this.loops++;
        return new Runner({ ...ports, eventRecorders: [] }, options);
      },
    });
    const write = async ({ text }) => void this.lines.push(text);
    this.provider = new DrainProvider(this.service.guards, { env, cwd: "/" }, () => new ProgressReporter(write, clock));
  }

  server(node, settings = {}, access = {}) {
    const resourceId = this.sim.world.store.nodes.get(node).serverId;
    return { resourceId, access, settings, __origin: { urn: "urn", guard: "own" } };
  }

  group(nodeGroup, settings = {}) {
    return {
      resourceId: nodeGroup,
      nodeGroup,
      access: { cluster: CLUSTER.uuid },
      settings,
      __origin: { urn: "urn", guard: "own" },
    };
  }

  /** A request for the service itself, which passes the provider by. */
  request(node) {
    const target = { kind: "server", id: this.server(node).resourceId };
    return { access: { cluster: "" }, env: {}, cwd: "/", target, settings: DEFAULT_DRAIN_SETTINGS };
  }

  call(method, ...args) {
    return this.sim.clock.run(this.provider[method](...args));
  }

  get nodes() {
    return [...this.sim.world.store.nodes.values()];
  }

  get cordoned() {
    return this.nodes
      .filter(({ cordoned }) => cordoned)
      .map(({ name }) => name)
      .sort();
  }

  podsOn(prefix) {
    return this.sim.pods().filter(({ nodeName }) => nodeName?.startsWith(prefix)).length;
  }

  assertNoTrace() {
    const marked = this.nodes.filter(({ annotations, taints }) => Object.keys(annotations).length + taints.length > 0);
    const journals = [...this.sim.world.journals.texts.keys()].filter((name) => name.startsWith("guard-"));
    assert.deepEqual([this.cordoned, marked, journals], [[], [], []]);
  }
}

export const PLAN = { pools: { own: 2, other: 2 }, workloads: [WEB] };
export const guardFixture = (plan = {}) => new GuardFixture(scenario({ ...PLAN, ...plan }));

export const ETCD = { controlPlane: { etcd: { endpoints: ["http://etcd.invalid:2379"] } } };
export const EXTERNAL_ETCD = { controlPlane: { externalEtcd: true } };

/** Each server of the group own-blue is of the control plane, and has a member of the model's etcd. */
export function controlPlaneOf(size, pools = {}) {
  const fixture = guardFixture({ pools: { own: size, other: 2, ...pools } });
  const { store, etcd } = fixture.sim.world;
  const groups = ["own", ...Object.keys(pools)].map((pool) => `${pool}-blue`);
  for (const { name, labels } of fixture.nodes.filter((node) => groups.some((group) => node.name.startsWith(group))))
    store.updateNode(name, { labels: { ...labels, "node-role.kubernetes.io/control-plane": "" } });
  etcd.runOn("own", groups);
  const memberOn = (node) => `member-${fixture.server(node).resourceId}`;
  const remove = (node, settings = ETCD) => fixture.provider.delete(node, fixture.server(node, settings));
  const removeTogether = async (nodes, settings) =>
    (await fixture.sim.clock.run(Promise.allSettled(nodes.map((node) => remove(node, settings))))).flatMap(
      ({ reason }) => reason?.message ?? [],
    );
  return { fixture, etcd, memberOn, removeTogether, remove: (...args) => fixture.sim.clock.run(remove(...args)) };
}
