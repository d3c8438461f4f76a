import assert from "node:assert/strict";
import { Mailbox } from "../../src/clients/mailbox/mailbox.ts";
import { requestSlot, HEARTBEAT_SLOT, reportSlot } from "../../src/clients/mailbox/messages.ts";
import { parseLedger } from "../../src/agent/controller/ledger.ts";
import { HeatLedger } from "../../src/agent/heat/ledger.ts";
import { acceptsConnections, tagOf } from "../../src/hooks/load-balancers/members.ts";
import { publishedStatusOf } from "../../src/clients/kubernetes/control/published-status.ts";
import { parseCommands } from "../../src/clients/kubernetes/control/commands.ts";
import { isNamedFor, ownershipOf } from "../../src/drivers/nova/server-metadata.ts";
import { parseJournal } from "../../src/engine/journal.ts";
import { adoptedServersOf, novaPoolScopeOf } from "../../src/drivers/nova/stored-settings.ts";
import { STATE_ANNOTATION, nodeStateOf } from "../../src/engine/model/node-state.ts";
import { Runner } from "../../src/engine/runner.ts";
import { rebuild } from "../samples/model.ts";
import { journalText, named, releases, sampleOf } from "../samples/samples.ts";
import { recorder } from "../support/model/index.ts";
import { Bench } from "./agent/bench.ts";
import { assertKind, logCalls } from "./engine/support.ts";

/** Finishes the sample's rollout, and returns the calls that it took. */
async function resume(sample) {
  const { world, checker, goal } = await rebuild(sample);
  const { operation } = JSON.parse(journalText(sample, "workers"));
  const marked = [...world.store.nodes.values()].filter(({ annotations }) => STATE_ANNOTATION in annotations);
  assert.ok(marked.map(nodeStateOf).every(Boolean), "A node's state cannot be read.");
  assert.ok(
    marked.some(({ cordoned }) => cordoned),
    "The sample is not from the middle of a drain.",
  );

  const calls = logCalls({ world, clock: world.clock });
  const { signal } = new AbortController();
  const observer = recorder();
  const outcome = await world.clock.run(
    new Runner(world.portsFor(signal), { cluster: "prod", signal }).join(goal, observer),
  );
  await world.clock.advance(60_000);
  assertKind(outcome, "done");
  assert.match(observer.notices.join("\n"), /Going on with the rollout that an earlier run began/);
  assert.deepEqual(checker.violations(goal), []);
  const { settled, last } = outcome.journal;
  assert.deepEqual([settled.group, Date.parse(last.startedAt)], [operation.target.group, operation.startedAt]);
  assert.deepEqual(
    [...world.servers.all.values()].map(({ imageId, group }) => [imageId, group]),
    Array(goal.spec.size).fill([goal.spec.image, operation.target.group]),
  );
  return { world, count: (wanted) => calls.filter(({ kind }) => kind === wanted).length };
}

for (const release of releases()) {
  const sample = (name) => sampleOf(release, name);

  describe(`a rollout that release ${release} left in the middle`, () => {
    for (const name of ["magnum", "nova", "agent"]) {
      it(`is finished on the servers that it had booted, in sample ${name}`, async () => {
        const { count } = await resume(sample(name));
        assert.equal(count("driver.create") + count("driver.grow"), 0);
      });
    }

    it("is finished in place, and only the server that was still waiting is rebuilt", async () => {
      const { count } = await resume(sample("in-place"));
      assert.equal(count("driver.rebuildServer"), 1);
    });

    it("is finished for a control plane, whose etcd keeps its quorum", async () => {
      const { world, count } = await resume(sample("control-plane"));
      assert.deepEqual([world.etcd.lostQuorum, world.etcd.members.size, count("etcd.remove")], [false, 3, 3]);
    });

    it("is taken up by a new agent, from its ledger and its mailbox", async () => {
      const { servers, clusterId, configMaps, pools } = sample("agent");
      const bench = new Bench();
      bench.servers = new Map(servers.map(({ id, metadata }) => [id, metadata]));
      const snapshot = await new Mailbox(bench.store, clusterId).read();
      const [heartbeat, sent, report] = [HEARTBEAT_SLOT, requestSlot("workers"), reportSlot("workers")].map((slot) =>
        snapshot.get(slot),
      );
      assert.deepEqual([heartbeat.pools, report.job.id], [["workers"], sent.id]);
      // Only the agent that had the key could read an encrypted request, so its successor has to use the ledger.
      if (sent.encrypted) assert.equal(sent.encrypted.to, heartbeat.key);
      else assert.equal(sent.settings.image, pools.workers.image);

      bench.servers = new Map([["master-0", {}]]);
      bench.ledger = named(configMaps, "node-rollout.agent").data["ledger.json"];
      try {
        await bench.start({ workers: {} });
        const { request } = await bench.run(1);
        assert.deepEqual([request.spec.image, request.owner], [pools.workers.image, sent.owner]);
      } finally {
        await bench.close();
      }
    });
  });

  describe(`what else release ${release} stored`, () => {
    it("gives a pause, and the progress on the Lease", () => {
      const { configMaps, leases } = sample("magnum");
      const { operation } = parseJournal("workers", journalText({ configMaps }, "workers"));
      const command = parseCommands(named(configMaps, "node-rollout")).get("workers");
      assert.deepEqual([command.kind, command.operation], ["pause", operation.id]);
      assert.equal(publishedStatusOf(named(leases, "node-rollout")).pools.get("workers").newNodes.proven, 2);
    });

    it("gives a Nova pool's scope, the servers that it adopted, and the group of one that it named", () => {
      const { servers, pools, ...rest } = sample("nova");
      const { inherited, operation } = parseJournal("workers", journalText(rest, "workers"));
      assert.deepEqual(
        [novaPoolScopeOf(inherited).cluster, adoptedServersOf(inherited).serverIds],
        ["prod", pools.workers.nova.adopt.servers],
      );
      const { group } = operation.target;
      const made = servers.filter(({ name }) => isNamedFor(group, name));
      assert.deepEqual(made.map(ownershipOf), Array(3).fill({ cluster: "prod", pool: "workers", group }));
    });

    it("gives the server and the weight of a balancer's member that is out of service", () => {
      const { balancerMembers, servers } = sample("nova");
      const [member] = balancerMembers.filter((each) => tagOf(each, "out"));
      assert.deepEqual([acceptsConnections({ enabled: true, ...member }), tagOf(member, "was")], [false, "5"]);
      assert.ok(servers.some(({ id }) => id === tagOf(member, "out")));
    });

    describe("for Heat", () => {
      const { configMaps, nodes } = sample("heat");
      const stored = named(configMaps, "node-rollout.heat");
      const read = (data) => new HeatLedger({ find: async () => ({ data }) }).read();

      it("gives the node that is draining", async () => {
        const draining = nodes.filter(({ spec }) => spec.unschedulable).map(({ metadata }) => metadata.name);
        assert.deepEqual(
          (await read(stored.data)).map(({ node }) => node),
          draining,
        );
        assert.equal(draining.length, 1);
      });

      it("is refused in a later format", async () => {
        const [[node, text]] = Object.entries(stored.data);
        const later = { [node]: JSON.stringify({ ...JSON.parse(text), version: 2 }) };
        await assert.rejects(read(later), /cannot be read. Run the release that wrote it/);
      });
    });

    it("is refused by the agent in a later format", () => {
      const stored = JSON.parse(named(sample("agent").configMaps, "node-rollout.agent").data["ledger.json"]);
      assert.throws(() => parseLedger(JSON.stringify({ ...stored, version: 2 })), /from a newer release/);
    });
  });
}
