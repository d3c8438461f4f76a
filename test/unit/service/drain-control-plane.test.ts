/** Guards over control-plane nodes, with the model's etcd. */
import assert from "node:assert/strict";
import { UNKNOWN } from "../../../components/provider/pool-inputs.ts";
import { recorder } from "../../support/model/index.ts";
import { controlPlaneOf, ETCD, EXTERNAL_ETCD } from "./guard-fixture.ts";

describe("a guard's delete of a control-plane node", () => {
  it("drains one of three, and says which member is left to remove", async () => {
    const { fixture, etcd, memberOn, remove } = controlPlaneOf(3);
    await remove("own-blue-0");
    assert.deepEqual([fixture.cordoned, etcd.members.size], [["own-blue-0"], 3]);
    assert.match(fixture.lines.join("\n"), new RegExp(`etcdctl member remove ${memberOn("own-blue-0")}`));
  });

  for (const [what, size, settings, down, message] of [
    ["without controlPlane", 3, {}, [], /argument controlPlane: .*Set controlPlane\.etcd.*\[EtcdUnreachable\]/],
    ["while another member is down", 3, ETCD, [1], /member own-blue-1 does not answer.*\[EtcdUnhealthy\]/],
    ["while etcd cannot be read", 3, ETCD, [1, 2], /etcd cannot be read.*\[EtcdUnreachable\]/],
    ["if it is one of two", 2, ETCD, [], /left with 1 healthy members, and needs 2.*\[ControlPlaneAtRisk\]/],
    ["if it is the last", 1, EXTERNAL_ETCD, [], /no other control-plane node.*to force.*\[ControlPlaneAtRisk\]/],
  ]) {
    it(`is refused, with nothing changed, ${what}`, async () => {
      const { fixture, etcd, memberOn, remove } = controlPlaneOf(size);
      for (const index of down) etcd.broken.add(memberOn(`own-blue-${index}`));
      await assert.rejects(remove("own-blue-0", settings), { message });
      fixture.assertNoTrace();
    });
  }

  it("lets go of the node whose own member is down", async () => {
    const { fixture, etcd, memberOn, remove } = controlPlaneOf(3);
    etcd.broken.add(memberOn("own-blue-0"));
    await remove("own-blue-0");
    assert.deepEqual(fixture.cordoned, ["own-blue-0"]);
  });

  it("counts all the members of a node group as lost together", async () => {
    const { fixture } = controlPlaneOf(2, { rest: 2 });
    await assert.rejects(fixture.call("delete", "id", fixture.group("own-blue", ETCD)), { message: /and needs 3/ });
  });

  it("keeps the server if a member fails during the drain", async () => {
    const { fixture, etcd, memberOn, remove } = controlPlaneOf(3);
    fixture.sim.world.calls.intercept(
      () => void (fixture.cordoned.length > 0 && etcd.broken.add(memberOn("own-blue-1"))),
    );
    await assert.rejects(remove("own-blue-0"), {
      message: /after the drain, as etcd member own-blue-1 does not answer/,
    });
  });

  it("waits after the drain for a member that comes back", async () => {
    const { fixture, etcd, memberOn, remove } = controlPlaneOf(3);
    let reads = 0;
    fixture.sim.world.calls.onCall.add(({ kind, phase }) => {
      if (kind !== "etcd.read" || phase !== "after") return;
      if (++reads === 1) etcd.broken.add(memberOn("own-blue-1"));
      if (reads === 3) etcd.broken.clear();
    });
    await remove("own-blue-0");
    assert.equal(reads, 4);
  });

  it("lets only one of two parallel deletes through, in this update and in the next", async () => {
    const { fixture, etcd, memberOn, remove, removeTogether } = controlPlaneOf(5);
    const message = new RegExp(
      `own-blue-0 is on a node that another drain.*etcdctl member remove ${memberOn("own-blue-0")}`,
    );
    const refusals = await removeTogether(["own-blue-0", "own-blue-1"]);
    assert.deepEqual([refusals.length, fixture.cordoned], [1, ["own-blue-0"]]);
    assert.match(refusals[0], message);
    fixture.newUpdate();
    await assert.rejects(remove("own-blue-1"), { message });
    etcd.members.delete(memberOn("own-blue-0"));
    await remove("own-blue-1");
    assert.deepEqual(fixture.cordoned, ["own-blue-0", "own-blue-1"]);
  });

  it("lets parallel deletes through in turn if a hook removes each member", async () => {
    const { fixture, etcd, memberOn, removeTogether } = controlPlaneOf(5);
    fixture.sim.world.calls.intercept(({ kind }) => {
      if (kind.startsWith("hook")) for (const node of fixture.cordoned) etcd.members.delete(memberOn(node));
    });
    const settings = { ...ETCD, hooks: { postDrain: [{ shell: "true" }] } };
    assert.deepEqual(await removeTogether(["own-blue-0", "own-blue-1"], settings), []);
    assert.equal(etcd.members.size, 3);
  });

  it("keeps one node where etcd is external", async () => {
    const { fixture, removeTogether } = controlPlaneOf(3);
    const refusals = await removeTogether(["own-blue-0", "own-blue-1", "own-blue-2"], EXTERNAL_ETCD);
    assert.deepEqual([refusals.length, fixture.cordoned.length], [1, 2]);
  });

  it("lets a whole cluster go with force", async () => {
    const { fixture, removeTogether } = controlPlaneOf(3);
    fixture.newUpdate({ NODE_ROLLOUT_ON_DELETE: "force" });
    assert.deepEqual(await removeTogether(["own-blue-0", "own-blue-1", "own-blue-2"], {}), []);
  });

  for (const [what, stored, present] of [
    ["takes controlPlane from the program if the state has none", {}, ETCD],
    ["takes controlPlane from the state if the program has none", ETCD, {}],
  ]) {
    it(what, async () => {
      const { fixture, remove } = controlPlaneOf(3);
      fixture.provider.check({}, fixture.server("other-blue-0", present));
      await remove("own-blue-0", stored);
      assert.deepEqual(fixture.cordoned, ["own-blue-0"]);
    });
  }

  it("is left to a caller that checks etcd itself", async () => {
    const { fixture } = controlPlaneOf(1);
    const request = fixture.request("own-blue-0");
    const drain = fixture.service.guards.drain({ ...request, callerChecksControlPlane: true }, recorder());
    assert.equal((await fixture.sim.clock.run(drain)).kind, "done");
  });

  it("is announced as refused when the node is first guarded without controlPlane", async () => {
    const { fixture } = controlPlaneOf(3);
    await fixture.call("create", fixture.server("own-blue-0"));
    assert.match(fixture.lines.join("\n"), /Node own-blue-0 is of the control plane.*Set controlPlane/);
  });

  it("checks controlPlane as a pool does", () => {
    const { fixture } = controlPlaneOf(3);
    const failuresOf = (controlPlane) =>
      fixture.provider.check({}, fixture.server("own-blue-0", { controlPlane })).failures;
    assert.match(failuresOf({})[0].reason, /argument controlPlane: needs exactly one of etcd/);
    assert.match(failuresOf({ etcd: { port: 0 } })[0].reason, /argument controlPlane\.etcd\.port: cannot be 0/);
    assert.deepEqual(failuresOf({ etcd: { endpoints: [UNKNOWN], ca: UNKNOWN } }), []);
  });
});
