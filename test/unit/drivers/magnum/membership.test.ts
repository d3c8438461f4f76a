import assert from "node:assert/strict";
import { Membership } from "../../../../src/drivers/magnum/membership.ts";
import { serverSchema } from "../../../../src/clients/openstack/nova-server.ts";
import { node } from "../../../support/objects.ts";
import { cluster, CREATED, record, server } from "../../clients/openstack/support.ts";

const observation = (driver, groups, servers, rest = {}) => ({
  driver,
  cluster: cluster(),
  groups,
  nodes: [],
  servers: new Map(servers.map((one) => [one.id, one])),
  ...rest,
});

describe("Membership", () => {
  const [blue, green] = [record("general-aaaa"), record("general-abbb")];
  const BLUE = "prod-general-a-bbbbbbbbbbbb";
  const GREEN = "prod-general-a-gggggggggggg";
  const blueNode = node("n", { serverId: `${BLUE}-node-0`, labels: { "magnum.openstack.org/nodegroup": blue.name } });
  const [blueServer, greenServer] = [server(`${BLUE}-node-0`), server(`${GREEN}-node-0`)];

  it("gives a Heat server to the group whose Node shares its stack", () => {
    const membership = new Membership();
    const servers = [blueServer, server(`${BLUE}-node-1`), greenServer];
    const seen = observation("heat", [blue, green], servers, { nodes: [blueNode] });
    membership.learnFromNodes(seen);
    membership.learnFromNames(seen);
    assert.deepEqual(
      [membership.serverIds(blue), membership.serverIds(green)],
      [[`${BLUE}-node-0`, `${BLUE}-node-1`], []],
    );
    assert.deepEqual(membership.guessStacks(seen), [{ group: green, stack: GREEN, stem: "prod-general-a" }]);
  });

  const emptied = (status) => ({ ...blue, node_count: 0, status });
  const guesses = [
    ["the only group that could have made it", [green], [greenServer], 1],
    ["that group beside one that lingers empty", [emptied("DELETE_IN_PROGRESS"), green], [greenServer], 1],
    ["neither of two groups with one stem", [blue, green], [greenServer], 0],
    ["no group while its twin is being emptied", [emptied("UPDATE_IN_PROGRESS"), green], [blueServer], 0],
    ["no group that fits two stacks", [green], [blueServer, greenServer], 0],
    ["no group younger than its servers", [green], [{ ...greenServer, createdAt: 0 }], 0],
    ["no group smaller than it", [{ ...green, node_count: 1 }], [greenServer, server(`${GREEN}-node-1`)], 0],
  ];
  for (const [whom, groups, servers, count] of guesses) {
    it(`gives a stack with no Node to ${whom}`, () => {
      assert.equal(new Membership().guessStacks(observation("heat", groups, servers)).length, count);
    });
  }

  it("drops a guess that a Node disproves", () => {
    const membership = new Membership();
    const seen = observation("heat", [blue, green], [blueServer, server(`${BLUE}-node-1`)]);
    membership.setStack(green, BLUE);
    membership.learnFromNames(seen);
    membership.learnFromNodes({ ...seen, nodes: [blueNode] });
    membership.learnFromNames(seen);
    assert.deepEqual([membership.serverIds(blue).length, membership.serverIds(green)], [2, []]);
  });

  const machines = [
    ["vexxhost", "kube-abcde-web-11111-22222-33333", "web"],
    ["vexxhost", "kube-abcde-web-12345678-11111-22222-33333", "web-12345678"],
    ["vexxhost", "kube-abcde-web-large-22222-33333", undefined],
    ["vexxhost", "kube-zzzzz-web-11111-22222-33333", undefined],
    ["helm", "kube-abcde-web-12345678-11111-22222", "web-12345678"],
    ["helm", "kube-abcde-control-plane-11111", "default-master"],
    ["unknown", "kube-abcde-web-11111-22222-33333", undefined],
  ];
  for (const [driver, name, owner] of machines) {
    it(`gives ${driver}'s ${name} to ${owner ?? "no group"}`, () => {
      const groups = ["default-master", "web", "web-large", "web-12345678"].map((group) => record(group));
      const membership = new Membership();
      membership.learnFromNames(
        observation(driver, groups, [server(name)], { cluster: cluster({ stack_id: "kube-abcde" }) }),
      );
      assert.equal(groups.find((group) => membership.serverIds(group).length > 0)?.name, owner);
    });
  }
});

describe("a server's status", () => {
  const cases = [
    ["BUILD", 0, "spawning", "building"],
    ["ACTIVE", 1, "deleting", "deleting"],
    ["ERROR", 0, null, "failed"],
    ["ERROR", 1, null, "running"],
    ["SHUTOFF", 4, null, "off"],
    ["SHUTOFF", 4, "powering-on", "running"],
    ["PAUSED", 3, null, "running"],
    ["UNKNOWN", 0, null, "running"],
    ["SOFT_DELETED", 4, null, undefined],
  ];
  for (const [status, power, task, expected] of cases) {
    it(`is ${expected ?? "gone"} for ${status} with power state ${power} and task ${task}`, () => {
      const states = { "OS-EXT-STS:power_state": power, "OS-EXT-STS:task_state": task };
      assert.equal(serverSchema.parse({ id: "a", name: "a", created: CREATED, status, ...states })?.status, expected);
    });
  }
});
