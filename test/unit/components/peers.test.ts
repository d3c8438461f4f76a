import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { setStackResource, withLocalStorage } from "@pulumi/pulumi/runtime/state.js";
import { registerPeer } from "../../../components/node-pool/peers.ts";

/** Declares pools as the Automation API runs an inline program: in a store of its own, under a new stack resource. */
const peersInProgram = (...names) =>
  withLocalStorage(async () => {
    setStackResource({});
    await setImmediate();
    const [peers] = await Promise.all(
      names.map((name) => registerPeer({}, { name, pool: {}, cluster: { cluster: "prod" } })),
    );
    return peers.map(({ name }) => name);
  });

describe("a pool's peers, where one process runs several programs", () => {
  it("leave out the pools of an earlier run", async () => {
    assert.deepEqual(await peersInProgram("a", "b"), ["a", "b"]);
    assert.deepEqual(await peersInProgram("a"), ["a"]);
  });

  it("leave out the pools of a run at the same time", async () => {
    assert.deepEqual(await Promise.all([peersInProgram("a", "b"), peersInProgram("c")]), [["a", "b"], ["c"]]);
  });
});

describe("a pool's peers, where one program has several clusters", () => {
  it("leave out a namesake in another cluster, even if the clusters have one name too", () =>
    withLocalStorage(async () => {
      setStackResource({});
      const [east, west] = [{}, {}];
      const declare = (resource, region, dependsOn) =>
        registerPeer(resource, { name: "workers", pool: { region }, cluster: { cluster: "prod", region }, dependsOn });
      const [, peers] = await Promise.all([declare(east, undefined), declare(west, "west", [east])]);
      assert.deepEqual(peers, [{ name: "workers", pool: { region: "west" }, dependsOn: [], awaitsResource: false }]);
    }));
});
