import assert from "node:assert/strict";
import { parkingRecordOf } from "../../../../src/clients/kubernetes/autoscalers/parking.ts";
import { isToBeParked } from "../../../../src/clients/kubernetes/autoscalers/detect.ts";
import {
  retargetPatch,
  selectAutoscalersToRetarget,
  unresolvableGroupError,
} from "../../../../src/clients/kubernetes/autoscalers/retarget.ts";

const IMAGE = "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.0";
const IDLE = "--node-group-auto-discovery=magnum:role=node-rollout-none";
const RANGE = { min: 2, max: 8 };

const workload = (container, { annotations, ranges } = {}) => ({
  metadata: { name: "scaler", namespace: "ops", annotations },
  spec: {
    template: { metadata: { annotations: { "node-rollout/ranges": ranges } }, spec: { containers: [container] } },
  },
});
const autoscaler = (args, rest) => workload({ image: IMAGE, args }, rest);
const asController = (raw) => ({ kind: "Deployment", raw });

describe("a controller", () => {
  const cases = [
    ["the autoscaler by its image", { image: "mirror.test:5000/cluster-autoscaler@sha256:ab" }, true],
    ["the autoscaler by its command", { image: "ours:1", command: ["./cluster-autoscaler"] }, true],
    ["the healer", { image: "ours:1", args: ["/bin/magnum-auto-healer", "--v", "2"] }, true],
    ["draino", { image: "planetlabs/draino:abf028a" }, true],
    ["not the DNS autoscaler", { image: "registry.k8s.io/cpa/cluster-proportional-autoscaler:v1" }, false],
    ["not another cluster's autoscaler", { image: IMAGE, args: ["--kubeconfig", "/etc/guest"] }, false],
    ["not one whose owner opts out", { image: IMAGE }, false, "false"],
    ["anything whose owner opts in", { image: "kured:1" }, true, "true"],
  ];
  for (const [which, container, expected, choice] of cases) {
    it(`to be parked is ${which}`, () => {
      assert.equal(isToBeParked(workload(container, { annotations: { "node-rollout/park": choice } })), expected);
    });
  }

  it("is refused when its hold is damaged, or from a later release", () => {
    const holding = (text) => () =>
      parkingRecordOf(asController(autoscaler([], { annotations: { "node-rollout/parked": text } })));
    assert.throws(holding("{"), /Deployment ops\/scaler is damaged/);
    assert.throws(holding('{"version":2}'), /later release/);
  });
});

describe("the autoscaler's node groups", () => {
  const green = (range) => ({ pool: "workers", from: ["blue", "older"], to: { group: "green", range } });
  const gone = { pool: "workers", from: ["blue"], to: undefined };
  const after = (raw, handover) => retargetPatch(raw, handover)?.spec.template;

  const cases = [
    ["move to the new generation", ["--nodes=1:5:blue", "--v=2"], green(RANGE), ["--nodes=2:8:green", "--v=2"]],
    [
      "keep other pools' groups, and name ours once",
      ["--nodes=0:1:gpu", "--nodes=1:5:older", "--nodes=1:5:blue"],
      green(RANGE),
      ["--nodes=0:1:gpu", "--nodes=2:8:green"],
    ],
    ["may be a separate argument", ["--nodes", "1:5:blue", "--v=2"], green(RANGE), ["--nodes=2:8:green", "--v=2"]],
    ["may be in a script", ["exec ca --nodes='1:5:blue' --v=2"], green(RANGE), ["exec ca --nodes=2:8:green --v=2"]],
    ["gain a pool that has a range", ["--nodes=0:1:gpu"], green(RANGE), ["--nodes=0:1:gpu", "--nodes=2:8:green"]],
    ["keep their owner's bounds for a fixed size", ["--nodes=$(A):5:blue"], green(), ["--nodes=$(A):5:green"]],
    ["give way to an idle flag when the last pool goes", ["--nodes=1:5:blue"], gone, [IDLE]],
    ["take the idle flag's place", [IDLE, "--v=2"], green(RANGE), ["--nodes=2:8:green", "--v=2"]],
    ["are left alone once they are right", ["--nodes=2:8:green"], green(RANGE), undefined],
    ["are left alone when found by role", ["--node-group-auto-discovery=magnum:role=worker"], green(RANGE), undefined],
    ["are left alone under another provider", ["--cloud-provider=aws", "--nodes=1:5:blue"], green(RANGE), undefined],
  ];
  for (const [claim, args, handover, expected] of cases) {
    it(claim, () => assert.deepEqual(after(autoscaler(args), handover)?.spec.containers[0].args, expected));
  }

  it("lose a pool that gives up the range that it set", () => {
    const ranged = after(autoscaler(["--nodes=0:1:gpu", "--nodes=1:5:blue"]), green(RANGE));
    const ranges = ranged.metadata.annotations["node-rollout/ranges"];
    const fixed = after(autoscaler(ranged.spec.containers[0].args, { ranges }), green());
    assert.deepEqual(fixed.spec.containers[0].args, ["--nodes=0:1:gpu"]);
    assert.deepEqual(fixed.metadata.annotations, { "node-rollout/ranges": null });
  });

  it("are given to one autoscaler only", () => {
    const [gpu, blue, byRole] = [
      "--nodes=0:1:gpu",
      "--nodes=1:5:blue",
      "--node-group-auto-discovery=magnum:role=a",
    ].map((flag) => asController(autoscaler([flag])));
    assert.deepEqual(selectAutoscalersToRetarget([gpu, blue], green(RANGE)), [blue]);
    assert.deepEqual(
      [selectAutoscalersToRetarget([gpu, byRole], green(RANGE)), selectAutoscalersToRetarget([gpu], green())],
      [[], []],
    );
    assert.deepEqual(selectAutoscalersToRetarget([gpu], green(RANGE)), [gpu]);
  });

  it("are refused when given by uuid or by a variable", () => {
    for (const group of ["0f6e1c52-0000-4000-8000-000000000001", "$(GROUP)"]) {
      const controller = asController(autoscaler([`--nodes=1:5:${group}`]));
      assert.match(unresolvableGroupError(controller), /Write the group's name/);
    }
  });
});
