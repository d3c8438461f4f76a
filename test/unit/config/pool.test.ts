import assert from "node:assert/strict";
import { ConfigError } from "../../../src/lib/errors.ts";
import { parsePool } from "../../../src/config/schema/pool.ts";

const LEAST = { image: "ubuntu", flavor: "m1.large", size: 3 };
const parse = (config) => parsePool("workers", { ...LEAST, ...config });

function fieldErrorsOf(config, name = "workers") {
  try {
    parsePool(name, config);
  } catch (error) {
    assert.ok(error instanceof ConfigError, error);
    return error.fieldErrors;
  }
  return assert.fail("the config was accepted");
}

describe("parsePool", () => {
  it("fills in defaults that weaken no promise", () => {
    const expected = {
      maxSurge: { percent: 100 },
      maxUnavailable: { count: 0 },
      soak: 300_000,
      bootTimeout: 1_200_000,
      readyTimeout: 600_000,
      drainTimeout: 3_600_000,
      onFailure: "rollback",
      onDrainTimeout: "fail",
      onWorkTimeout: "fail",
      surgeSingletons: true,
      deregistrationDelay: 30_000,
      discardLocalData: [],
      evictOwnerless: false,
    };
    const { name, onDelete, rollout, hooks } = parse({});
    assert.deepEqual([name, onDelete, Object.values(hooks).flat()], ["workers", "drain", []]);
    assert.deepEqual(rollout, { ...rollout, ...expected });
  });

  it("reads quoted numbers and booleans as plain ones", () => {
    const rollout = (maxSurge, surgeSingletons, evictOwnerless, soak) => ({
      maxSurge,
      surgeSingletons,
      evictOwnerless,
      soak,
    });
    assert.deepEqual(
      parse({ size: " 8 ", rollout: rollout("2", "True", "false", "0") }),
      parse({ size: 8, rollout: rollout(2, true, false, 0) }),
    );
    assert.equal(parse({ rollout: { evictOwnerless: "false" } }).rollout.evictOwnerless, false);
  });

  it("reads plain numbers and booleans as text where text is meant", () => {
    const spec = parse({ flavor: 42, magnumLabels: { size: 50, on: true, gone: null }, nodeLabels: { rack: 7 } });
    assert.deepEqual(
      [spec.flavor, spec.magnumLabels, spec.nodeLabels],
      ["42", { size: "50", on: "true", gone: null }, { rack: "7" }],
    );
  });

  it("lower-cases UUIDs, but not names", () => {
    const uuid = "0F6E1C52-AAAA-4BBB-8CCC-0123456789AB";
    assert.equal(parse({ image: ` ${uuid}\n` }).image, uuid.toLowerCase());
    assert.equal(parse({ flavor: uuid }).flavor, uuid.toLowerCase());
    assert.equal(parse({ image: "Fedora-CoreOS" }).image, "Fedora-CoreOS");
  });

  it("keeps a hook's arguments as they are", () => {
    const [hook] = parse({ hooks: { preDrain: [{ run: ["./out.sh", " a ", "", 5] }] } }).hooks.preDrain;
    assert.deepEqual(hook, {
      run: ["./out.sh", " a ", "", "5"],
      env: {},
      timeout: 300_000,
      retries: 0,
      onFailure: "fail",
    });
  });

  it("accepts no surge with some unavailability, and one taint key with two effects", () => {
    const taints = ["NoSchedule", "NoExecute"].map((effect) => ({ key: "a.example.com/gpu", effect }));
    const spec = parse({ taints, rollout: { maxSurge: 0, maxUnavailable: "25 %" } });
    assert.deepEqual([spec.taints, spec.rollout.maxUnavailable], [taints, { percent: 25 }]);
  });

  const hook = (settings) => ({ hooks: { preDrain: [settings] } });
  const taint = { key: "gpu", effect: "NoSchedule" };
  const refusals = [
    [{ flavour: "m1" }, "flavour", /Did you mean "flavor"/],
    [{ rollout: { maxsurge: 1 } }, "rollout.maxsurge", /Did you mean "maxSurge"/],
    [{ hooks: { pre_drain: [] } }, "hooks.pre_drain", /Did you mean "preDrain"/],
    [hook({ run: ["x"], timout: "1m" }), "hooks.preDrain[0].timout", /Did you mean "timeout"/],
    [{ replicas: 3 }, "replicas", /The keys here are image, flavor, size/],
    [{ rollout: { soak: 15 } }, "rollout.soak", /no unit: write "15s", "15m" or "15h"/],
    [{ rollout: { soak: "15" } }, "rollout.soak", /no unit/],
    [{ rollout: { soak: "0x10" } }, "rollout.soak", /such as "90s"/],
    [{ rollout: { soak: "5 minutes" } }, "rollout.soak", /cannot be "5 minutes".*such as "90s"/],
    [{ rollout: { soak: "400d" } }, "rollout.soak", /up to a year/],
    [{ rollout: { drainTimeout: 0 } }, "rollout.drainTimeout", /above zero/],
    [{ rollout: { maxSurge: 0 } }, "rollout.maxSurge", /while maxUnavailable is 0/],
    [{ rollout: { maxSurge: "0%", maxUnavailable: "0" } }, "rollout.maxSurge", /while maxUnavailable is 0/],
    [{ rollout: { maxSurge: "150%" } }, "rollout.maxSurge", /up to "100%"/],
    [{ rollout: { maxSurge: 0, maxUnavailable: 0.25 } }, "rollout.maxUnavailable", /cannot be 0.25/],
    [{ rollout: { maxDraining: "0%" } }, "rollout.maxDraining", /at least 1/],
    [{ rollout: { onFailure: "abort" } }, "rollout.onFailure", /one of rollback, pause/],
    [{ rollout: { evictOwnerless: "yes" } }, "rollout.evictOwnerless", /true or false/],
    [{ rollout: { drainRules: [{ action: "skip" }] } }, "rollout.drainRules[0]", /matches every pod/],
    [{ rollout: "fast" }, "rollout", /must be a map/],
    [{ image: " " }, "image", /Glance image id or name/],
    ...[-1, 2.5, "", "3 nodes", null, true, 10_001].map((size) => [{ size }, "size", /whole number from 0 to 10000/]),
    [{ nodeLabels: { tier: "two words" } }, "nodeLabels.tier", /at most 63 letters/],
    [{ nodeLabels: { "a..b/c": "x" } }, "nodeLabels.a..b/c", /the key cannot be/],
    [{ nodeLabels: { "node-rollout/pool": "x" } }, "nodeLabels.node-rollout/pool", /Choose another prefix/],
    [{ taints: taint }, "taints", /must be a list/],
    [{ taints: [{ key: "gpu" }] }, "taints[0].effect", /is missing. Give one of NoSchedule/],
    [{ taints: [taint, { ...taint, value: "x" }] }, "taints[1]", /repeats the key gpu with NoSchedule/],
    [hook({}), "hooks.preDrain[0]", /exactly one of run, shell, http/],
    [hook({ run: ["x"], shell: "x" }), "hooks.preDrain[0]", /exactly one of/],
    [hook({ run: [] }), "hooks.preDrain[0].run", /Give a program/],
    [hook({ run: [""] }), "hooks.preDrain[0].run", /Give a program/],
    [hook({ run: "./out.sh" }), "hooks.preDrain[0].run", /must be a list/],
    [hook({ http: { url: "example.com/drain" } }), "hooks.preDrain[0].http.url", /https:\/\/ URL/],
  ];
  for (const [config, path, message] of refusals) {
    it(`refuses ${JSON.stringify(config)}`, () => {
      const fieldErrors = fieldErrorsOf({ ...LEAST, ...config });
      assert.deepEqual(
        fieldErrors.map((error) => error.path),
        [path],
      );
      assert.match(fieldErrors[0].message, message);
    });
  }

  for (const name of ["Workers", "1st", "gpu_nodes", "end-", "a".repeat(21)]) {
    it(`refuses the name ${name}`, () =>
      assert.match(fieldErrorsOf(LEAST, name)[0].message, /^the pool's name cannot be/));
  }

  it("refuses a pool that is no map", () => {
    assert.deepEqual(fieldErrorsOf(null), [{ path: "", message: "must be a map of keys to values." }]);
  });

  it("reports all field errors together", () => {
    const config = { flavour: "m1", size: "many", rollout: { soak: 15, maxSurge: 0, drainTimout: "1h" }, ...hook({}) };
    assert.deepEqual(
      fieldErrorsOf(config, "Workers")
        .map(({ path }) => path)
        .sort(),
      [
        "",
        "flavor",
        "flavour",
        "hooks.preDrain[0]",
        "image",
        "rollout.drainTimout",
        "rollout.maxSurge",
        "rollout.soak",
        "size",
      ],
    );
  });
});
