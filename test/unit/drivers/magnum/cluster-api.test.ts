import assert from "node:assert/strict";
import { parsePool } from "../../../../src/config/schema/pool.ts";
import { buildTemplate } from "../../../../src/drivers/index.ts";
import { settingsOf } from "../../../../src/drivers/magnum/group-mapping.ts";
import {
  groupsNewerThanControlPlane,
  provesGroupImages,
  releaseBlocker,
} from "../../../../src/drivers/magnum/helm-images.ts";
import { awaitHelmUpgrade } from "../../../../src/drivers/magnum/helm-upgrade.ts";
import { ignoredLabelChanges, nodeMetadataWarnings } from "../../../../src/drivers/magnum/ignored-settings.ts";
import { magnumRules } from "../../../../src/drivers/magnum/rules.ts";
import { sizeOf } from "../../../../src/drivers/magnum/size-limits.ts";
import { record, server, STACK_ID } from "../../clients/openstack/support.ts";

const FLAVOR = { id: "1", name: "small", vcpus: 2, ramMiB: 4096 };
const template = (config, image = "image") =>
  buildTemplate(parsePool("workers", { image, flavor: "small", size: 1, ...config }), image, FLAVOR);

describe("the image that the helm driver boots", () => {
  const group = (imageId, running, rest = {}) => ({
    imageId,
    status: "stable",
    controlPlane: false,
    members: running.map((each) => server(each, { imageId: each })),
    ...rest,
  });
  const masters = (running, rest = {}) => group("first", [running], { controlPlane: true, ...rest });

  for (const [claim, groups, expected] of [
    ["a group that runs its own image", [masters("template"), group("own", ["own"])], true],
    ["a group that runs the template's", [masters("template"), group("own", ["template"])], false],
    ["an empty group", [masters("template"), group("own", [])], false],
    [
      "a group that an upgrade has yet to reach",
      [masters("template"), group("own", ["own"], { status: "changing" })],
      false,
    ],
    ["a group that is half upgraded", [masters("template"), group("own", ["own", "template"])], false],
    ["a cluster whose template's name has moved", [masters("own"), group("own", ["own"])], false],
  ]) {
    it(`is ${expected ? "" : "not "}proved to be the group's by ${claim}`, () => {
      assert.equal(
        provesGroupImages(groups, "template", () => true),
        expected,
      );
    });
  }

  it("is not proved by a complete group that is older than the upgraded control plane", () => {
    const groups = [masters("template"), group("own", ["own"], { name: "old" })];
    const records = [
      { name: "old", created_at: "2026-01-01T00:00:00+00:00" },
      { name: "trial", created_at: "2026-03-01T00:00:00+00:00" },
    ];
    const servers = new Map([[groups[0].members[0].id, { createdAt: Date.parse("2026-02-01") }]]);
    const newer = groupsNewerThanControlPlane(records, groups, servers);
    assert.deepEqual([...newer], ["trial"]);
    assert.equal(
      provesGroupImages(groups, "template", ({ name }) => newer.has(name)),
      false,
    );
  });

  for (const [claim, reference, found, groups, reason] of [
    ["is deleted", STACK_ID, { id: undefined }, [masters("a")], "ImageOrFlavorUnavailable"],
    ["has a name that has moved", "ubuntu", { id: "b" }, [masters("a")], "UnsupportedByDriver"],
    ["has a name that has stayed", "ubuntu", { id: "a" }, [masters("a")], undefined],
    ["is still being rolled out", "ubuntu", { id: "b" }, [masters("a", { status: "changing" })], undefined],
    ["cannot be read", "ubuntu", undefined, [masters("a")], undefined],
  ]) {
    it(`blocks ${reason ? "every" : "no"} change if it ${claim}`, () => {
      assert.equal(releaseBlocker(reference, found, groups)?.reason, reason);
    });
  }
});

describe("a Helm upgrade", () => {
  const complete = record("blue", { status: "UPDATE_COMPLETE", node_count: 0 });

  it("is not over when Magnum calls the group complete, but when its servers change", async () => {
    const readings = [["a"], ["a"], []];
    const readServerIds = async () => new Set(readings.shift());
    const upgrade = { before: new Set(["a"]), count: 0, readGroup: async () => complete, readServerIds };
    await awaitHelmUpgrade(upgrade, 3_600_000, new AbortController().signal);
    assert.deepEqual(readings, []);
  });

  it("whose older values landed last leaves a group that still counts its servers", () => {
    const helm = { driver: "helm", labels: {}, autoscaled: false };
    const members = [server("a"), server("b", { status: "deleting" })];
    const changing = { ...complete, status: "UPDATE_IN_PROGRESS" };
    assert.deepEqual([sizeOf(helm, complete, members), sizeOf(helm, changing, members)], [1, 0]);
  });
});

describe("a setting that a Cluster API driver ignores", () => {
  const applied = { kube_tag: "v1.33.0", availability_zone: "a" };
  for (const [driver, change, keepsServers] of [
    ["vexxhost", { kube_tag: "v1.34.0" }, true],
    ["vexxhost", { kube_tag: null, other: "1" }, true],
    ["vexxhost", { kube_tag: "v1.34.0", availability_zone: "b" }, false],
    ["helm", { availability_zone: "b" }, true],
    ["heat", { kube_tag: "v1.34.0" }, false],
    ["unknown", { kube_tag: "v1.34.0" }, false],
  ]) {
    it(`${keepsServers ? "keeps" : "replaces"} the servers under ${driver} for ${JSON.stringify(change)}`, () => {
      const wanted = template({ magnumLabels: { ...applied, ...change } });
      const { equivalentHash } = ignoredLabelChanges(driver, applied, wanted);
      assert.equal(equivalentHash === template({ magnumLabels: applied }).hash, keepsServers);
    });
  }

  it("keeps the servers when it changes along with an image that they already run", () => {
    const { equivalentHash } = ignoredLabelChanges(
      "vexxhost",
      applied,
      template({ magnumLabels: { ...applied, kube_tag: "v2" } }, "new"),
    );
    assert.equal(equivalentHash, magnumRules.withImage(template({ magnumLabels: applied }), "new").hash);
  });

  it("is not inherited from a group's record, since its nodes never had it", () => {
    const tainted = record("blue", { node_labels: { a: "b" }, node_taints: [{ key: "gpu", effect: "NoExecute" }] });
    const { nodeLabels, taints } = settingsOf(tainted, "helm");
    assert.deepEqual([nodeLabels, taints, settingsOf(tainted, "heat").taints.length], [{}, [], 1]);
  });

  it("is named if an autoscaler would add nodes without it", () => {
    const ranged = template({ size: undefined, minSize: 1, maxSize: 2, nodeLabels: { a: "b" } });
    const counts = ["helm", "heat"].map((driver) => nodeMetadataWarnings(driver, ranged).length);
    assert.deepEqual(counts, [1, 0]);
  });
});
