import assert from "node:assert/strict";
import { isRunByServer, nodeOfServer, nodesByServer } from "../../../../src/engine/model/server-node-match.ts";
import { node } from "../../../support/objects.ts";

describe("the Node of server s", () => {
  const own = (name, rest = {}) => node(name, { serverId: "s", machineId: "s", ...rest });
  const cases = [
    ["is found by its provider id", [own("a", { machineId: undefined }), node("b")], "a"],
    ["is one whose name the server has taken over", [own("a", { serverId: "old" })], "a"],
    ["is still the one that another server has taken over", [own("a", { machineId: "new" })], "a"],
    ["is the Ready one of two", [own("a", { ready: false }), own("b")], "b"],
    ["is the one that it runs, of two that are Ready", [own("a", { machineId: "new" }), own("b")], "b"],
    ["is the first by name, of two that are alike", [own("a"), own("b")], "a"],
    ["is none of those that name no server or another", [node("a", { serverId: undefined }), node("b")], undefined],
  ];
  for (const [behaviour, nodes, expected] of cases) {
    it(behaviour, () => {
      for (const order of [nodes, nodes.toReversed()]) {
        assert.equal(nodeOfServer("s", order)?.name, expected);
        assert.equal(nodesByServer(order).get("s")?.name, expected);
      }
    });
  }

  it("is no longer run by it once another server has taken it over", () => {
    const nodes = [own("a"), own("a", { machineId: undefined }), own("a", { machineId: "new" })];
    assert.deepEqual(
      nodes.map((each) => isRunByServer(each, "s")),
      [true, true, false],
    );
  });
});
