import assert from "node:assert/strict";
import { limitsForRange, rangeOf, sizeOf } from "../../../../src/drivers/magnum/size-limits.ts";
import { record, server } from "../../clients/openstack/support.ts";

const heat = { driver: "heat", minor: 12, labels: {}, autoscaled: false };
const vexxhost = { ...heat, driver: "vexxhost", autoscaled: true };
const helm = { ...vexxhost, driver: "helm" };
const labelledHelm = { ...helm, labels: { min_node_count: "2", max_node_count: "6" } };
const blue = (min, max, rest) => record("blue", { min_node_count: min, max_node_count: max, ...rest });
const standard = record("default-worker", { min_node_count: 1 });

describe("a node group's limits", () => {
  const ranges = [
    ["offer nothing without a maximum", heat, blue(1, null), undefined],
    ["offer nothing with a maximum of 0", heat, blue(0, 0), undefined],
    ["are the range under Heat", heat, blue(1, 5), { min: 1, max: 5 }],
    ["offer nothing once they cannot be changed", heat, blue(1, 5, { status: "CREATE_FAILED" }), undefined],
    ["get a maximum from vexxhost", vexxhost, blue(2, null), { min: 2, max: 3 }],
    ["or from its label", vexxhost, blue(2, null, { labels: { max_node_count: "9" } }), { min: 2, max: 9 }],
    ["reach up to the count under helm", helm, blue(1, null), { min: 1, max: 2 }],
    ["offer Cluster API nothing when they are equal", vexxhost, blue(2, 2), undefined],
    ["offer nothing for helm's untouched default group", helm, standard, undefined],
    ["yield to the cluster's labels for helm's default group", labelledHelm, standard, { min: 2, max: 6 }],
  ];
  for (const [claim, backend, group, range] of ranges)
    it(claim, () => assert.deepEqual(rangeOf(backend, group), range));

  it("leave the size to the servers only where Magnum is not told of it", () => {
    const members = [server("a"), server("b"), server("c"), server("d", { status: "deleting" })];
    assert.deepEqual([sizeOf(heat, blue(1, 5), members), sizeOf(vexxhost, blue(1, 5), members)], [2, 3]);
    assert.equal(sizeOf(helm, blue(2, 2), []), 2);
  });

  it("are set wide enough for the present size", () => {
    assert.deepEqual(limitsForRange(heat, blue(0, null), 2, { min: 3, max: 5 }), { min: 2, max: 5 });
  });

  it("hold a group down by whatever its autoscaler heeds", () => {
    assert.deepEqual(limitsForRange(heat, blue(1, 5), 3, undefined), { min: 0, max: null });
    assert.deepEqual(limitsForRange(vexxhost, blue(1, 5), 3, undefined), { min: 3, max: 3 });
    assert.deepEqual(limitsForRange(vexxhost, blue(0, 5), 0, undefined), { min: 0, max: 0 });
  });

  it("are not sent where helm would fail on them or ignore them", () => {
    assert.throws(() => limitsForRange(helm, blue(1, 5), 2, { min: 0, max: 5 }), /Set minSize to 1 or more/);
    assert.throws(() => limitsForRange(labelledHelm, standard, 2, { min: 2, max: 4 }), /labels fix them at 2 and 6/);
    assert.deepEqual(limitsForRange(labelledHelm, standard, 2, { min: 2, max: 6 }), { min: 2, max: 6 });
  });
});
