import assert from "node:assert/strict";
import { isServing } from "../sandbox/cluster/index.ts";
import { startAlertmanager, startPrometheus } from "../sandbox/routers/monitoring.ts";
import { Octavia } from "../sandbox/routers/octavia.ts";
import { LISTEN_PORT, serveRouterPods } from "../sandbox/routers/router-pods.ts";
import { balanceService } from "../sandbox/routers/service-controller.ts";
import { sendTraffic } from "../sandbox/routers/traffic.ts";
import { violations } from "../sandbox/referee/index.ts";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment } from "../sandbox/workloads.ts";
import { Run } from "../support/draining.ts";
import { assertUntouched, assertWhole, pool, POOL_LABEL, sorted, UP, useRig } from "../support/e2e.ts";
import { sharedSetUp } from "../support/independence.ts";
import { expireSilences } from "../support/silences.ts";

const PORT = 30080;
const SUBNET = "8c1b2f6e-5d0a-4c57-9a53-0d6f3b7c2e11";
const BOUNDS = { maxServers: 4, minReadyNodes: 2, proveFirst: true };
const EXCLUSION = "node.kubernetes.io/exclude-from-external-load-balancers";
const annotations = { [LISTEN_PORT]: String(PORT) };
const ROUTERS = deployment("router", { replicas: 2, onePerNode: true, annotations, budget: { maxUnavailable: 1 } });
const waitForPods = { namespace: "default", labels: { app: "router" } };
const BALANCER = { pool: "web", waitForPods, drain: "1s" };

describe("routers behind a load balancer", () => {
  const octavia = new Octavia();
  const rig = useRig({ extensions: [octavia.extension] });
  let alertmanager;
  let prometheus;
  let stopAll;
  let blue;
  let cleanUps = [];
  let runs = [];

  before(async () => {
    const metrics = () => 'error_ratio{pool="workers",path="/"} 0.001\nerror_ratio{pool="workers",path="/pay"} 0.4\n';
    alertmanager = await startAlertmanager(rig.sandbox.dir);
    prometheus = await startPrometheus(rig.sandbox.dir, metrics);
    const closePods = serveRouterPods(rig.sandbox.cluster, rig.sandbox.servers);
    stopAll = () => Promise.all([closePods(), alertmanager.stop(), prometheus.stop()]);
  });
  after(() => stopAll?.());
  afterEach(async function () {
    if (this.currentTest.state === "failed") for (const run of runs) console.log(run.transcript.join("\n"));
    await Promise.all([...runs.map((run) => run.interrupt()), ...cleanUps.map((cleanUp) => cleanUp())]);
    [runs, cleanUps] = [[], []];
    await expireSilences(alertmanager.url);
  });

  const scenario = (workloads) => ({ groups: [{ name: "default-worker", size: 2 }], workloads });
  const addressOf = (node) => rig.sandbox.serverOf(node).address;
  const nodes = () => sorted(rig.workers().map(({ node }) => node));
  const json = async (url, init) => (await fetch(url, init)).json();
  const silencesOf = async (author) =>
    (await json(`${alertmanager.url}/api/v2/silences`)).filter(
      ({ createdBy, comment }) => createdBy === author && blue.some(({ id }) => comment.includes(id)),
    );
  const gate = (path) => ({
    prometheus: { url: prometheus.url, query: `error_ratio{pool="{{pool}}",path="${path}"}`, max: 0.01 },
  });
  const scraped = () =>
    until("a scrape", async () => (await json(`${prometheus.url}/api/v1/query?query=error_ratio`)).data.result[0]);

  function roll(image, hooks, rollout = {}, rest = {}) {
    runs.push(new Run(pool(image, 2, { adopt: "default-worker", hooks, rollout, ...rest }), { on: rig.sandbox }));
    return runs.at(-1);
  }

  /** Two adopted nodes, for runs through the service. */
  async function adopt(workloads) {
    await rig.sandbox.scenario({ ...scenario(workloads), timing: { bootMs: 50, removeMs: 20, podStartMs: 300 } });
    rig.sandbox.cloud.addImage({ name: "new" });
    await roll("old").ends("done");
    blue = rig.workers();
    await rig.sandbox.referee.start();
  }

  async function judged(limits = {}) {
    const record = await rig.sandbox.referee.record();
    assert.deepEqual(violations(record, { ...BOUNDS, keptKeys: [POOL_LABEL], ...limits }), []);
    return record;
  }

  async function balanced(monitor) {
    const members = blue.map(({ address }) => ({
      address,
      protocol_port: PORT,
      weight: 5,
      subnet_id: SUBNET,
      tags: ["web"],
    }));
    const balancer = await octavia.addBalancer({ name: "edge", pools: [{ name: "web", monitor, members }] });
    return underLoad(balancer);
  }

  async function underLoad(balancer) {
    const [web] = balancer.pools;
    balancer.changeMs = 300;
    await until("both routers to answer", async () => {
      const statuses = [...(await balancer.operatingStatuses()).values()];
      return statuses.filter((status) => status === "ONLINE" || status === "NO_MONITOR").length === 2;
    });
    const traffic = sendTraffic(web.url);
    cleanUps.push(() => traffic.stop());
    return { balancer, web, traffic };
  }

  /** Each of these nodes goes on answering, and no request has failed so far. */
  async function assertServedBy(traffic, names) {
    const before = { ...traffic.answered };
    await until(`answers from ${names}`, () => names.every((name) => traffic.answered[name] > (before[name] ?? 0)));
    assert.deepEqual((await traffic.stop()).failures, []);
  }

  it("fails no request through a rollout, with silences, a Job on each old node and gates that pass", async () => {
    await rig.begin(scenario(ROUTERS));
    blue = rig.workers();
    await rig.up({ workers: pool("old", 2, { adopt: "default-worker" }) });
    const { web, traffic } = await balanced(true);
    const theirs = {
      createdBy: "on-call",
      comment: blue[0].id,
      startsAt: new Date(),
      endsAt: new Date(Date.now() + 36e5),
    };
    await json(`${alertmanager.url}/api/v2/silences`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ ...theirs, matchers: [{ name: "node", value: blue[0].node, isRegex: false }] }),
    });

    // The simulated kubelet runs no command, so each Job ends once the state of its node has been noted.
    const seen = new Map();
    const { api, nodes: nodeCache, pods } = rig.sandbox.cluster;
    const finish = async (pod) => {
      const { unschedulable, taints } = nodeCache.get({ name: pod.spec.nodeName }).spec;
      const told = pod.spec.containers[0].env.find(({ name }) => name === "NODE_ROLLOUT_NODE").value;
      const active = (await silencesOf("node-rollout")).filter(({ status }) => status.state === "active");
      const silenced = active.some(({ matchers: [{ name, value }] }) => name === "node" && value === told);
      const hasLeavingTaint = taints.some(({ key }) => key === "node-rollout/leaving");
      const { weight } = web.members.find(({ address }) => address === addressOf(told));
      await api.patchStatus("Pod", pod, { phase: "Succeeded" });
      return { on: pod.spec.nodeName, told, unschedulable, hasLeavingTaint, silenced, weight };
    };
    cleanUps.push(
      pods.subscribe((pod) => {
        if (pod.metadata.labels["job-name"] && isServing(pod) && !seen.has(pod.metadata.uid)) {
          seen.set(pod.metadata.uid, finish(pod));
        }
      }),
    );

    const image = rig.sandbox.cloud.addImage({ name: "new" });
    const hooks = {
      loadBalancers: [BALANCER],
      silences: [{ url: alertmanager.url, headers: { Authorization: "Bearer hunter22" } }],
      postDrain: [{ job: { image: "sandbox.test/flush", onNode: true } }],
      canary: [gate("/")],
      soak: [gate("/")],
    };
    await rig.configure({ workers: pool(image, 2, { adopt: "default-worker", hooks, rollout: { soak: "1s" } }) });
    await scraped();
    const { record, output } = await rig.run(UP, { limits: { ...BOUNDS, maxMovesPerPod: 1 } });

    await assertServedBy(traffic, nodes());
    assert.deepEqual(sorted(Object.keys(traffic.answered)), sorted([...blue.map(({ node }) => node), ...nodes()]));
    assert.equal(record.evictions.length, 2);
    assert.equal(record.workloads["default/router"].ready, 2);
    await rig.assertSettled("workers", image, 2);
    assert.deepEqual(
      web.members.map(({ name, address, weight, subnet_id }) => [name, address, weight, subnet_id]).sort(),
      nodes().map((node) => [node, addressOf(node), 5, SUBNET]),
    );
    assert.deepEqual(
      (await Promise.all(seen.values())).sort((a, b) => a.on.localeCompare(b.on)),
      sorted(blue.map(({ node }) => node)).map((on) => ({
        on,
        told: on,
        unschedulable: true,
        hasLeavingTaint: true,
        silenced: true,
        weight: 0,
      })),
    );
    assert.deepEqual(await api.list("Job"), []);
    const states = async (author) => (await silencesOf(author)).map(({ status }) => status.state);
    assert.deepEqual([await states("node-rollout"), await states("on-call")], [["expired", "expired"], ["active"]]);
    const { output: state } = await rig.stack.run(["stack", "export"]);
    assert.match(state, /ciphertext/);
    assert.doesNotMatch(state + output, /hunter22/);
  });

  // With no monitor, a member that is put back before its pod is Ready fails requests.
  for (const [event, silenced] of [
    ["canary", 1],
    ["soak", 2],
  ]) {
    it(`undoes members and silences when the ${event}'s query fails, and fails no request`, async () => {
      await adopt(ROUTERS);
      const { web, traffic } = await balanced(false);
      const before = structuredClone(web.members);
      await scraped();
      const hooks = { loadBalancers: [BALANCER], silences: [{ url: alertmanager.url }], [event]: [gate("/pay")] };
      const run = roll("new", hooks, { soak: "1s" });
      assert.match(await run.ends("rolledBack"), new RegExp(`${event} hook on Prometheus .* needs at most 0.01`));
      assert.match(run.warnings.join("\n"), /path="\/pay".* 0.4/);

      await assertServedBy(traffic, nodes());
      assertWhole(await judged());
      assert.deepEqual(nodes(), sorted(blue.map(({ node }) => node)));
      assert.deepEqual(web.members, before);
      assert.equal((await silencesOf("node-rollout")).length, silenced);
      const all = await json(`${alertmanager.url}/api/v2/silences`);
      assert.deepEqual(
        all.filter(({ createdBy, status }) => createdBy === "node-rollout" && status.state !== "expired"),
        [],
      );
    });
  }

  it("takes each node out and puts it back in an update in place", async () => {
    await adopt([daemonSet("router", { annotations })]);
    const { web, traffic } = await balanced(false);
    const before = structuredClone(web.members);
    const hooks = { loadBalancers: [BALANCER], silences: [{ url: alertmanager.url }] };
    await roll("new", hooks, {}, { inPlace: { method: "rebuild" } }).ends("done");
    await assertServedBy(traffic, nodes());
    assert.equal((await judged({ minReadyNodes: 1, proveFirst: false })).interruptions.length, 2);
    assert.deepEqual(web.members, before);
    assert.deepEqual(
      (await silencesOf("node-rollout")).map(({ status }) => status.state),
      ["expired", "expired"],
    );
  });

  it("counts a member that vanishes before its update as taken out", async () => {
    await adopt([daemonSet("router", { annotations })]);
    const { balancer, web, traffic } = await balanced(true);
    octavia.before = async ({ method, path }) => {
      if (method !== "PUT") return;
      octavia.before = undefined;
      balancer.remove(web.members.find(({ id }) => path.endsWith(id)));
      await until("the member to go", () => balancer.status === "ACTIVE");
    };
    await roll("new", { loadBalancers: [BALANCER] }).ends("done");
    assert.deepEqual(octavia.writes[0], { method: "PUT", status: 404 });
    await assertServedBy(traffic, nodes());
    assert.equal((await judged()).oldServersLeft, 0);
    assert.deepEqual(sorted(web.members.map(({ name }) => name)), nodes());
  });

  describe("of a Service with externalTrafficPolicy: Local", () => {
    const ref = { namespace: "default", name: "router" };
    const loadBalancers = [{ service: "default/router", waitForPods, drain: "1s" }];

    const QUICK_DEREGISTRATION = { deregistrationDelay: "2s" };

    async function exposed() {
      await adopt(ROUTERS);
      const spec = { type: "LoadBalancer", externalTrafficPolicy: "Local", selector: { app: "router" } };
      await rig.sandbox.cluster.api.apply({
        kind: "Service",
        metadata: { ...ref, annotations: { "loadbalancer.openstack.org/enable-health-monitor": "true" } },
        spec: { ...spec, ports: [{ port: 80, nodePort: PORT }] },
      });
      const { balancer, stop } = await balanceService(rig.sandbox.cluster, octavia, ref);
      cleanUps.push(stop);
      const loaded = await underLoad(balancer);
      // Longer than the drain, so that waiting for the drain alone would not do.
      balancer.changeMs = 1500;
      return loaded;
    }

    it("evicts a router only once the cloud controller has removed its member", async () => {
      const { traffic } = await exposed();
      await roll("new", { loadBalancers }, QUICK_DEREGISTRATION).ends("done");
      await assertServedBy(traffic, nodes());
      assert.equal((await judged()).oldServersLeft, 0);
      assert.deepEqual(octavia.writes, []);
    });

    it("lifts only its own label on a rollback, and requests do fail without the hooks", async () => {
      const { traffic } = await exposed();
      const { api } = rig.sandbox.cluster;
      const labelled = async () =>
        (await api.list("Node", { labelSelector: EXCLUSION })).map(({ metadata }) => metadata.name);
      const master = (await api.list("Node", { labelSelector: `!${POOL_LABEL}` }))[0].metadata;
      await api.patch("Node", master, { metadata: { labels: { [EXCLUSION]: "true" } } });
      await rig.sandbox.referee.start();
      await roll("new", { loadBalancers, preDrain: [{ run: ["false"] }] }).ends("rolledBack");
      assert.deepEqual(await labelled(), [master.name]);
      assert.deepEqual((await judged()).evictions, []);
      assert.deepEqual(traffic.failures, []);

      await roll("new", undefined, QUICK_DEREGISTRATION).ends("done");
      assert.notDeepEqual((await traffic.stop()).failures, []);
    });
  });

  describe("with a Job or a balancer at fault", () => {
    const job = { image: "sandbox.test/check" };
    const jobPods = () => rig.sandbox.cluster.pods.list().filter(({ metadata }) => metadata.labels["job-name"]);
    sharedSetUp(() => adopt(ROUTERS));
    beforeEach(() => rig.sandbox.referee.start());

    it("refuses what it can before anything changes", async () => {
      for (const [hooks, message] of [
        [{ loadBalancers: [BALANCER] }, /preRollout hook on Octavia pool web failed. This project has no such pool/],
        [{ loadBalancers: [{ service: "default/typo" }] }, /There is no Service default\/typo/],
        [{ postDrain: [{ job: { ...job, podSpec: { hostPid: true } } }] }, /unknown field .*hostPid/],
        [{ soak: [{ prometheus: { url: prometheus.url, query: "rate(", max: 1 } }] }, /400.*parse error/s],
      ]) {
        const run = roll("new", hooks, { soak: "1s" });
        assert.match([await run.ends("rolledBack"), ...run.warnings].join("\n"), message);
      }
      assertUntouched(await judged());
    });

    it("deletes a Job that outlasts its timeout", async () => {
      const message = await roll("new", { preRollout: [{ job, timeout: "3s" }] }).ends("rolledBack");
      assert.match(message, /waited 3s for Job default\/node-rollout-prerollout-\w+, which has/);
      await until("the Job's pod to go", () => jobPods().length === 0);
      assert.deepEqual(await rig.sandbox.cluster.api.list("Job"), []);
    });

    it("follows the same Job after an interruption, quotes its log when it fails, and deletes it", async () => {
      const { api } = rig.sandbox.cluster;
      const hooks = { preDrain: [{ job, env: { API_TOKEN: "hunter22" } }] };
      const first = roll("new", hooks);
      const pod = await first.until("the Job's pod", () => jobPods().find(isServing));
      await first.interrupt();
      const second = roll("new", hooks);
      const [, node] = /node (\S+)/.exec(await second.waitsFor(/the preDrain hooks of node/));
      assert.notEqual(pod.spec.nodeName, node);

      const terminated = { exitCode: 3, message: "checking\nrefused hunter22\n" };
      const [container] = pod.status.containerStatuses;
      await api.patchStatus("Pod", pod, {
        phase: "Failed",
        containerStatuses: [{ ...container, ready: false, state: { terminated } }],
      });
      const message = await second.ends("rolledBack");
      const name = pod.metadata.labels["job-name"];
      assert.match(message, new RegExp(`Job default/${name}, which exited with status 3`));
      assert.doesNotMatch(message, /refused/);
      assert.match(second.warnings.join("\n"), /\n {2}refused \[secret]/);
      await until("the Job's pod to go", () => jobPods().length === 0);
      assert.deepEqual(await api.list("Job"), []);
      assert.deepEqual((await judged()).evictions, []);
    });
  });
});
