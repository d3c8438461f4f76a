/** The driver contract on the drivers that need no sandbox. test/integration/driver-contract.test.ts has the others. */
import assert from "node:assert/strict";
import { z } from "zod";
import { basePoolShape } from "../../../src/config/schema/base-pool.ts";
import { drivers } from "../../../src/drivers/index.ts";
import { World } from "../../../src/engine/simulation/world.ts";
import { CONTRACT_POOL, itKeepsTheDriverContract } from "../../support/driver-contract.ts";
import { goalOf } from "../../support/model/index.ts";
import { Cloud, templateFor, specOf } from "./nova/support.ts";

describe("the model's driver", () => {
  itKeepsTheDriverContract(() => {
    const world = new World({});
    const port = world.portsFor(new AbortController().signal).driver;
    const onVirtualClock = Object.entries(port).map(([name, call]) => [
      name,
      (...args) => world.clock.run(call(...args)),
    ]);
    return {
      driver: Object.fromEntries(onVirtualClock),
      template: goalOf(CONTRACT_POOL, { size: 2 }).template,
      nodes: () => [...world.store.nodes.values()],
      async until(condition) {
        await world.clock.advance(30 * 60_000);
        assert.ok(await condition());
      },
    };
  });
});

describe("the Nova driver, on a fake", () => {
  itKeepsTheDriverContract(() => {
    const cloud = new Cloud();
    cloud.add("somebody-elses", { metadata: {} });
    return {
      name: "nova",
      driver: cloud.driver(),
      template: templateFor(specOf()),
      nodes: () => [],
      async until(condition) {
        for (const server of cloud.servers) server.status = "ACTIVE";
        assert.ok(await condition());
      },
    };
  });
});

describe("the registry", () => {
  it("has each name and each pool key once", () => {
    const keys = [...Object.keys(basePoolShape), ...drivers.all.flatMap(({ config }) => Object.keys(config.keys))];
    for (const list of [keys, drivers.all.map(({ name }) => name)]) assert.deepEqual([...new Set(list)], list);
  });

  for (const driver of drivers.all) {
    it(`lets another driver's pool leave out the keys of ${driver.name}`, () => {
      assert.equal(z.object(driver.config.keys).safeParse({}).error, undefined);
    });

    it(`can tell the configs and the journals of ${driver.name} from the others`, () => {
      const { selector, keys } = driver.config;
      assert.equal(drivers.ofConfig(selector === undefined ? {} : { [selector]: {} }), driver);
      assert.ok(driver === drivers.default || (Object.hasOwn(keys, selector) && driver.ownsSettings));
    });
  }
});
