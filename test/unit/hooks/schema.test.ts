import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { BUILT_IN_HOOK_EVENTS, HOOK_EVENTS } from "../../../src/config/schema/hooks.ts";
import { fillPlaceholders } from "../../../src/config/schema/placeholders.ts";
import { parsePool } from "../../../src/config/schema/pool.ts";

const hooksOf = (hooks) => parsePool("routers", { image: "ubuntu", flavor: "m1.large", size: 2, hooks }).hooks;
const url = "https://monitoring.test";
const waitForPods = { namespace: "ingress", labels: {} };
const stepsOf = (list) =>
  list.map(({ builtIn, run }) => run?.[0] ?? [builtIn.kind, builtIn.step ?? builtIn.ms].join(" "));

describe("the schema of built-in hooks", () => {
  it("expands declarations around the user's own hooks, into the events alone", () => {
    const own = [{ run: ["own"] }];
    const hooks = hooksOf({
      loadBalancers: [
        { pool: "web", waitForPods },
        { service: "a/b", drain: "1m" },
      ],
      silences: [{ url }],
      ...Object.fromEntries(BUILT_IN_HOOK_EVENTS.map((event) => [event, own])),
    });
    assert.deepEqual(Object.keys(hooks).sort(), HOOK_EVENTS.toSorted());
    assert.deepEqual(
      BUILT_IN_HOOK_EVENTS.map((event) => stepsOf(hooks[event])),
      [
        ["silence begin", "pool withdraw", "services withdraw", "pause 60000", "own"],
        ["own", "pool enter", "services enter", "silence end"],
        ["own", "pool restore", "services enter", "silence end"],
        ["pool remove", "silence end", "own"],
      ],
    );
    assert.deepEqual(hooks.nodeInService[1].waitForPods, waitForPods);
  });

  it("accepts the example", () => {
    const { config } = parse(
      readFileSync(new URL("../../../examples/routers/Pulumi.prod.yaml", import.meta.url), "utf8"),
    );
    const pools = Object.entries(config["node-rollout:pools"]).map(([name, pool]) => parsePool(name, pool));
    assert.deepEqual(
      pools.map(({ hooks }) => stepsOf(hooks.preDrain).at(-1)),
      ["pause 120000", "pause 30000"],
    );
  });

  const balancer = (settings) => ({ loadBalancers: [settings] });
  const silence = (...matchers) => ({ silences: [{ url, matchers }] });
  const query = (text, settings = { max: 1 }) => ({ canary: [{ prometheus: { url, query: text, ...settings } }] });
  for (const [hooks, path, message] of [
    [balancer({}), "loadBalancers[0]", /exactly one of pool and service/],
    [balancer({ pool: "web" }), "loadBalancers[0].waitForPods", /is missing/],
    [balancer({ pool: "web", waitForPods: {} }), "loadBalancers[0].waitForPods", /matches every pod/],
    [balancer({ pool: "web", waitForPods, minServing: 0 }), "loadBalancers[0].port", /is missing/],
    [balancer({ pool: "web", waitForPods, weight: 0 }), "loadBalancers[0].weight", /from 1 to 256/],
    [balancer({ service: "nginx" }), "loadBalancers[0].service", /a namespace and a name/],
    [balancer({ service: "a/b", port: 80 }), "loadBalancers[0].port", /means nothing for a Service/],
    [{ loadbalancers: [] }, "loadbalancers", /Did you mean "loadBalancers"/],
    [silence(), "silences[0].matchers", /other nodes too/],
    [silence('pool="{{pool}}"', 'node!="{{node}}"'), "silences[0].matchers", /other nodes too/],
    [silence("node={{node}}"), "silences[0].matchers[0]", /outside double quotes/],
    [silence('a="{{node}}",b="c"'), "silences[0].matchers[0]", /a label, an operator and a value/],
    [query("up", {}), "canary[0].prometheus", /needs min, max or both/],
    [query("up", { min: 2, max: "1" }), "canary[0].prometheus.max", /below min/],
    [query("up", { max: "1%" }), "canary[0].prometheus.max", /must be a number/],
    [query('up{a="{{poool}}"}'), "canary[0].prometheus.query", /unknown placeholder/],
    [query('up{a="{{ .pool }}"}'), "canary[0].prometheus.query", /broken placeholder/],
    [query("up{a='\"{{pool}}\"'}"), "canary[0].prometheus.query", /outside double quotes/],
    [query('up{a="{{node}}"}'), "canary[0].prometheus.query", /in an event for the whole pool/],
    [{ postDelete: [{ job: { image: "x", onNode: true } }] }, "postDelete[0].job.onNode", /a node that is gone/],
    [
      { preDrain: [{ job: { image: "x", podSpec: { nodeName: "a" } } }] },
      "preDrain[0].job.podSpec.nodeName",
      /set by the hook/,
    ],
  ]) {
    it(`refuses ${JSON.stringify(hooks)}`, () => {
      assert.throws(
        () => hooksOf(hooks),
        ({ fieldErrors }) => {
          assert.deepEqual(
            fieldErrors.map((error) => error.path),
            [`hooks.${path}`],
          );
          assert.match(fieldErrors[0].message, message);
          return true;
        },
      );
    });
  }

  it("escapes a placeholder for its string, and for a regular expression", () => {
    assert.equal(
      fillPlaceholders('up{a="{{node}}", b!~ "{{ node }}.*"}', () => 'a."$&'),
      'up{a="a.\\"$&", b!~ "a\\\\.\\"\\\\$&.*"}',
    );
  });
});
