import assert from "node:assert/strict";
import { generationHash } from "../../../src/drivers/openstack/template.ts";
import { generationName, parseGenerationHash, isSameTemplate } from "../../../src/engine/model/generation.ts";
import { mergeMagnumLabels } from "../../../src/drivers/magnum/rules.ts";
import { buildTemplate } from "../../../src/drivers/index.ts";
import { parsePool } from "../../../src/config/schema/pool.ts";

const IMAGE = "0f6e1c52-aaaa-4bbb-8ccc-0123456789ab";
const FLAVOR = { id: "4", name: "m1.large", vcpus: 4, ramMiB: 8192 };

describe("generationHash", () => {
  // A new value here would replace every server of every user. Do not update these to make the test pass.
  it("never changes for a given config", () => {
    assert.equal(generationHash(IMAGE, "m1.large", {}), "da428412");
    assert.equal(generationHash(IMAGE, "m1.large", { kube_tag: "v1.34.3", auto_healing: null, Zone: "é" }), "e01978db");
    assert.equal(generationHash(IMAGE, "m1.large", { Zone: "é", auto_healing: null, kube_tag: "v1.34.3" }), "e01978db");
  });

  it("never changes for a whole config, whichever of its keys are baked in", () => {
    const nova = { networks: ["private"], userData: "join {{ secrets.token }}", secrets: { token: "any" } };
    const byHook = { inPlace: { method: "hook", version: "9.4" }, hooks: { update: [{ run: ["./up.sh"] }] } };
    const hashOf = (config) =>
      buildTemplate(parsePool("web", { image: "ubuntu", flavor: "4", size: 3, ...config }), IMAGE, FLAVOR).hash;
    const configs = [
      { magnumLabels: { kube_tag: "v1.34.3", boot_volume_size: 40, auto_healing_enabled: false, gone: null } },
      { inPlace: { method: "rebuild" } },
      { size: undefined, minSize: 1, maxSize: 5 },
      byHook,
      { nova },
      { nova, ...byHook },
      { nova, controlPlane: { externalEtcd: true } },
    ];
    assert.deepEqual(configs.map(hashOf), [
      "4ae8e9d2",
      "da428412",
      "da428412",
      "36484d03",
      "b6f2e805",
      "7c5edb15",
      "b6f2e805",
    ]);
  });

  it("differs for each thing that is baked into a server", () => {
    const labels = [{}, { a: "" }, { a: null }, { a: "null" }, { a: "1,b=2" }, { a: "1", b: "2" }];
    const hashes = [
      generationHash("other", "m1.large", {}),
      generationHash(IMAGE, "m1.small", {}),
      ...labels.map((set) => generationHash(IMAGE, "m1.large", set)),
    ];
    assert.equal(new Set(hashes).size, 8);
  });
});

describe("generation names", () => {
  it("takes the first free suffix, and gives the hash back", () => {
    const taken = [];
    for (let count = 0; count < 3; count++)
      taken.push(generationName("web", "0123abcd", (name) => taken.includes(name)));
    assert.deepEqual(taken, ["web-0123abcd", "web-0123abcd-2", "web-0123abcd-3"]);
    for (const name of taken) assert.equal(parseGenerationHash("web", name), "0123abcd");
  });

  it("finds no hash in the groups of others", () => {
    for (const name of ["default-worker", "web", "web-gpu-0123abcd", "my-web-0123abcd", "web-0123abcd-old"]) {
      assert.equal(parseGenerationHash("web", name), undefined, name);
    }
  });
});

describe("templates", () => {
  const base = {
    image: "ubuntu",
    flavor: "m1.large",
    size: 3,
    nodeLabels: { a: "1", b: "2" },
    taints: [{ key: "gpu", effect: "NoSchedule" }],
  };
  const template = (config) => buildTemplate(parsePool("web", { ...base, ...config }), IMAGE, FLAVOR);
  const cases = [
    ["ids in place of names", { image: IMAGE.toUpperCase(), flavor: "4" }, true, true],
    ["rollout settings", { rollout: { soak: "1h" } }, true, true],
    ["the order of labels", { nodeLabels: { b: "2", a: "1" } }, true, true],
    ["an empty taint value", { taints: [{ key: "gpu", value: "", effect: "NoSchedule" }] }, true, true],
    ["the size", { size: 4 }, true, false],
    ["node labels", { nodeLabels: {} }, true, false],
    ["taints", { taints: [] }, true, false],
    ["Magnum labels", { magnumLabels: { kube_tag: "v1.35.0" } }, false, false],
  ];
  for (const [what, config, sameHash, sameTemplate] of cases) {
    const effect = sameTemplate ? "changes nothing" : sameHash ? "keeps the generation" : "makes a new generation";
    it(`${effect} for ${what}`, () => {
      assert.deepEqual(
        [template(config).hash === "da428412", isSameTemplate(template({}), template(config))],
        [sameHash, sameTemplate],
      );
    });
  }

  it("tells a template from none", () => {
    assert.deepEqual([isSameTemplate(template({}), undefined), isSameTemplate(undefined, undefined)], [false, true]);
  });
});

describe("mergeMagnumLabels", () => {
  it("overrides, adds, and removes on null", () => {
    const merged = mergeMagnumLabels(
      { kept: "1", changed: "1", gone: "1" },
      { changed: "", added: "2", gone: null, never: null },
    );
    assert.deepEqual(merged, { kept: "1", changed: "", added: "2" });
  });
});
