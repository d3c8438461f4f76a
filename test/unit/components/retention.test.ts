import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import * as pulumi from "@pulumi/pulumi";
import { DrainGuard } from "../../../components/index.ts";
import { DRAIN_TYPE, INSTANCE_TYPE } from "../../../src/config/resource-types.ts";

describe("retainOnDelete on a guard", () => {
  const seen = new Map();
  let parent;

  before(async () => {
    const mocks = { newResource: ({ name }) => ({ id: name, state: {} }), call: ({ inputs }) => inputs };
    await pulumi.runtime.setMocks(mocks, "project", "prod", false);
    // The transformation of an ancestor runs last, and so sees the options that Pulumi gets.
    const transformations = [({ type, name, props, opts }) => void seen.set(`${type} ${name}`, { props, opts })];
    parent = new pulumi.ComponentResource("test:index:Observer", "observer", {}, { transformations });
  });

  const own = (name, opts) => new pulumi.ComponentResource("test:index:Own", name, {}, opts);
  const cases = [
    ["reaches a server", (guard) => ({ parent: guard }), true],
    ["reaches one inside a component", (guard) => ({ parent: own("plain", { parent: guard }) }), true],
    ["reaches one inside another guard", (guard) => ({ parent: new DrainGuard("inner", {}, { parent: guard }) }), true],
    ["yields to a server's own option", (guard) => ({ parent: guard, retainOnDelete: false }), false],
    ["yields to a component's", (guard) => ({ parent: own("not", { parent: guard, retainOnDelete: false }) }), false],
  ];
  for (const [name, optionsBelow, isRetained] of cases) {
    it(name, async () => {
      const guard = new DrainGuard(name, {}, { parent, retainOnDelete: true });
      new pulumi.CustomResource(INSTANCE_TYPE, name, {}, optionsBelow(guard));
      await setImmediate();
      assert.equal(seen.get(`${INSTANCE_TYPE} ${name}`).opts.retainOnDelete, isRetained);
      assert.equal(seen.get(`${DRAIN_TYPE} ${name}`).props.retained, isRetained);
    });
  }
});
