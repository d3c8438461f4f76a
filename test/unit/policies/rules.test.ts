import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { Instance } from "@pulumi/openstack/compute/instance.js";
import { Cluster } from "@pulumi/openstack/containerinfra/cluster.js";
import { NodeGroup } from "@pulumi/openstack/containerinfra/nodeGroup.js";
import { rules } from "../../../policies/rules.ts";
import { POOL_TYPE, ROLLOUT_TYPE } from "../../../src/config/resource-types.ts";
import { drain, fromPlugin, guarded, judge, pool, UNKNOWN } from "./judge.ts";

const ID = "0f6e1c52-7d3a-4b8e-9c21-5a4f8e7d6c3b";
const HOOK = { shell: "true" };
const LAX_HOOK = { ...HOOK, onFailure: "continue" };

const instance = (props = {}) => ({ type: Instance.__pulumiType, props });
const cluster = (opts = {}, props = {}) => ({ type: Cluster.__pulumiType, opts, props });
const nodeGroup = { type: NodeGroup.__pulumiType };
const rollout = (settings, rest = {}) => pool({ rollout: settings, ...rest });
const drainRules = (...actions) => rollout({ drainRules: actions.map((action) => ({ action })) });

const WEB = { app: "web" };
const budget = (spec, { name = "it", kind = "v1:PodDisruptionBudget", namespace } = {}) => ({
  type: `kubernetes:policy/${kind}`,
  name,
  props: { metadata: { namespace }, spec: { selector: { matchLabels: WEB }, ...spec } },
});
const web = (replicas, name = "web") => ({
  type: "kubernetes:apps/v1:Deployment",
  name,
  props: { metadata: { name }, spec: { replicas, template: { metadata: { labels: WEB } } } },
});
const autoscaler = {
  type: "kubernetes:autoscaling/v2:HorizontalPodAutoscaler",
  props: { spec: { scaleTargetRef: { name: "web" } } },
};

/** By rule: what it refuses, with the message, and what it passes. Either may end in the rule's config. */
const CASES = {
  "drain-before-delete": {
    refuses: [
      ["a forced delete", pool({ onDelete: " force" }), /^Pool it has onDelete: force, .* Set onDelete to drain\.$/],
      ["a forced drain", rollout({ onDrainTimeout: "force" }), /onDrainTimeout: force/],
      ["skipped pods", drainRules("wait", "skip"), /rollout.drainRules\[1\].action: skip/],
      ["skipped pods after an unknown rule", drainRules(UNKNOWN, "skip"), /drainRules\[1\].*\nunknown$/],
      [
        "a forced drain beside an unknown onDelete",
        rollout({ onDrainTimeout: "force" }, { onDelete: UNKNOWN }),
        /force/,
      ],
      ["a guard that forces", drain({ onDelete: "force" }), /^The DrainGuard of it has onDelete: force/],
      ["a guard that is switched off", drain({ onDelete: "retain" }), /onDelete: retain, .*retainOnDelete/],
      ["a guard that skips", drain({ rollout: { drainRules: [{ action: "skip" }] } }), /action: skip/],
      ["a bare NodeGroup", nodeGroup, /no DrainGuard.*a NodePool with adopt/],
      ["a Cluster that owns its node count", cluster(), /Add "nodeCount" to ignoreChanges/],
      [
        "a node, quoting no secret",
        instance({ userData: "kubeadm join --token s3cret" }),
        /^(?!.*s3cret).*"kubeadm" is in its userData.*rebuilds/,
      ],
      ["a node with base64 user data", instance({ userData: btoa("curl get.k3s.io") }), /"k3s" is in its userData/],
      ["a node with gzipped user data", instance({ userData: gzipSync("rke2 agent").toString("base64") }), /"rke2"/],
      ["a node by its image", instance({ imageName: "ubuntu-k8s-1.34" }), /"k8s" is in its imageName/],
      [
        "a node by its metadata",
        instance({ metadata: { a: UNKNOWN, role: "kube_node" } }),
        /"kube" is in its metadata.*\.$/,
      ],
      [
        "a node by a tag, all else unknown",
        instance({ userData: UNKNOWN, tags: [UNKNOWN, "k8s"] }),
        /in its tags.*\.$/,
      ],
      ["a node by name", instance({ userData: UNKNOWN }), /nodeInstances lists it/, { nodeInstances: ["i*"] }],
      ["a guarded node that is stopped", guarded(instance({ powerState: "shutoff" })), /powerState: shutoff/],
    ],
    passes: [
      ["a pool with the defaults, though its image is unknown", pool({ image: UNKNOWN })],
      ["a pool that is retained", pool({ onDelete: "retain" })],
      ["a pool of the wrong shape, which its provider refuses", pool({ rollout: { drainRules: [null, 3] } })],
      ["a guarded NodeGroup", guarded(nodeGroup)],
      ["a guarded node", guarded(instance({ userData: UNKNOWN, tags: ["k8s"] }))],
      ["a server that is no node", instance({ userData: "apt install nginx kubectl", tags: ["web"] })],
      ["a server that only looks like one", instance({ tags: ["k8s"] }), { otherInstances: ["it"] }],
      ["a Cluster that leaves its node count alone", cluster({ ignoreChanges: ["nodeCount"] })],
      ["other resources", { ...pool({ onDelete: "force" }), type: "other:index:Thing" }],
    ],
  },
  "keep-promises": {
    refuses: [
      [
        "evictOwnerless",
        rollout({ evictOwnerless: true }),
        /rollout.evictOwnerless: true, .* give those pods a controller/,
      ],
      ["evictOwnerless as text", drain({ rollout: { evictOwnerless: "True" } }), /evictOwnerless: true/],
      ["evicting unfinished work", rollout({ onWorkTimeout: "evict" }), /onWorkTimeout: evict/, { allow: ["hooks"] }],
      [
        "giving data up",
        rollout({ discardLocalData: ["shop/data-*"] }),
        /discardLocalData\[0\]: shop\/data-\*, which lets/,
      ],
      ["giving data up in a guard", drain({ rollout: { discardLocalData: ["*"] } }), /discardLocalData\[0\]/],
      ["taking single replicas down", rollout({ surgeSingletons: false }), /surgeSingletons: false/],
      ["a rule that evicts it", drainRules("evict"), /drainRules\[0\].action: evict/],
      [
        "a gate that may fail",
        pool({ hooks: { preDrain: [HOOK, LAX_HOOK] } }),
        /hooks.preDrain\[1\].onFailure: continue/,
      ],
    ],
    passes: [
      ["the defaults", rollout({ evictOwnerless: false, discardLocalData: [], surgeSingletons: true })],
      ["a hook that guards nothing", pool({ hooks: { postRollout: [LAX_HOOK] } })],
      ["what is allowed", rollout({ evictOwnerless: true }), { allow: ["evictOwnerless"] }],
    ],
  },
  "pin-images-by-id": {
    refuses: [
      [
        "a name, giving its id",
        pool({ image: "ubuntu" }, { targetImageId: ID }),
        new RegExp(`image: ubuntu.*Set it to ${ID}`),
      ],
      ["a name that is not resolved yet", pool({ image: "ubuntu" }), /openstack image show/],
      [
        "a name that a Cluster API pool passes on",
        pool({ image: "ubuntu", clusterApi: {} }, { targetImageId: "ubuntu" }),
        /openstack image show/,
      ],
    ],
    passes: [
      ["an id", pool({ image: ID.toUpperCase() })],
      ["another provider's image", pool({ image: "ami-1", clusterApi: { imagePath: "spec.template.spec.ami.id" } })],
    ],
  },
  "allowed-images": {
    refuses: [
      [
        "another image",
        pool({ image: "debian" }),
        /image: debian, .* Use one of ubuntu-1\.\*/,
        { images: ["ubuntu-1.*"] },
      ],
    ],
    passes: [
      ["any image with no list", pool({ image: UNKNOWN })],
      ["a listed name", pool({ image: "ubuntu-1.34" }), { images: ["ubuntu-1.*"] }],
      ["a name for a listed id", pool({ image: "ubuntu" }, { targetImageId: ID }), { images: [ID.toUpperCase()] }],
    ],
  },
  "rollout-limits": {
    refuses: [
      ["the default surge", pool(), /maxSurge: 100% by default, above the limit of 50%/, { maxSurge: "50%" }],
      ["a share above a count", rollout({ maxSurge: "30%" }), /maxSurge: 30%, .* 2 or less/, { maxSurge: 2 }],
      ["a count above a share", rollout({ maxUnavailable: 3 }), /maxUnavailable: 3, above the limit of 25%/],
      ["a share, whatever the size", rollout({ maxUnavailable: "50%" }, { size: UNKNOWN }), /50%.*less\.$/],
      ["auto above a count", rollout({ maxUnavailable: "auto" }, { size: 7 }), /may reach 50%/, { maxUnavailable: 3 }],
      ["a short soak", rollout({ soak: "10s" }), /soak: 10s, .* Set it to 1m or more/],
      ["the default soak", pool(), /soak: 5m by default/, { minSoak: "1h" }],
    ],
    passes: [
      ["the defaults, whatever the size", pool({ size: UNKNOWN })],
      ["values at the limits", rollout({ maxSurge: "25%", maxUnavailable: 2, soak: "60s" }), { maxSurge: 2 }],
      ["one node of a small pool", rollout({ maxUnavailable: 1 }, { size: 2 })],
    ],
  },
  "required-hooks": {
    refuses: [
      [
        "a missing hook",
        pool({ hooks: { postDrain: UNKNOWN } }),
        /no preDrain hook.*hooks.preDrain/,
        { pools: { "i*": ["postDrain", "preDrain"] } },
      ],
      [
        "one that may fail",
        pool({ hooks: { preDrain: [LAX_HOOK] } }),
        /onFailure: continue/,
        { pools: { it: ["preDrain"] } },
      ],
    ],
    passes: [
      [
        "a hook whose command is unknown",
        pool({ hooks: { preDrain: [{ shell: UNKNOWN }] } }),
        { pools: { "*": ["preDrain"] } },
      ],
      ["another pool", pool(), { pools: { ingress: ["preDrain"] } }],
    ],
  },
  "protect-control-plane": {
    refuses: [
      ["an unprotected Cluster", cluster(), /protect: false.*protect to true/],
      [
        "too few masters",
        cluster({ protect: true }, { masterCount: 1 }),
        /masterCount: 1, .* Set it to 3/,
        { minMasters: 3 },
      ],
    ],
    passes: [["a protected Cluster", cluster({ protect: true }, { masterCount: 3 }), { minMasters: 3 }]],
  },
  "budgets-allow-eviction": {
    refuses: [
      ["maxUnavailable 0", budget({ maxUnavailable: 0 }), /maxUnavailable: 0, .* Use maxUnavailable: 1/],
      ["0% in a patch", budget({ maxUnavailable: "0%" }, { kind: "v1:PodDisruptionBudgetPatch" }), /0%/],
      [
        "minAvailable 100%, once",
        [budget({ minAvailable: "100%" }, { kind: "v1beta1:PodDisruptionBudget" }), web(2)],
        /^.*100%.*$/,
      ],
      [
        "one in a list",
        { type: "kubernetes:policy/v1:PodDisruptionBudgetList", props: { items: [{ spec: { maxUnavailable: 0 } }] } },
        /it.items\[0\]/,
      ],
      [
        "one that requires every replica",
        [budget({ minAvailable: 2 }), web(2)],
        /minAvailable: 2 of the 2 replicas of Deployment web/,
      ],
      ["a share that rounds up to all", [budget({ minAvailable: "80%" }), web(4)], /80%/],
      [
        "two on one workload",
        [budget({ maxUnavailable: 1 }), budget({ maxUnavailable: 1, selector: {} }, { name: "all" }), web(3)],
        /it and PodDisruptionBudget all/,
      ],
    ],
    passes: [
      ["a budget with room", [budget({ minAvailable: "75%" }), web(4)]],
      ["room across two workloads", [budget({ minAvailable: 1 }), web(1), web(1, "canary")]],
      ["a workload in another namespace", [budget({ minAvailable: 2 }, { namespace: "shop" }), web(2)]],
      ["a workload of another cluster", [budget({ minAvailable: 2 }), { ...web(2), provider: { urn: "other" } }]],
      ["an autoscaled workload", [budget({ minAvailable: 1 }), web(), autoscaler]],
    ],
  },
};

for (const [rule, { refuses, passes }] of Object.entries(CASES)) {
  describe(rule, () => {
    for (const [what, resource, pattern, config] of refuses) {
      it(`refuses ${what}, unless this stack is exempt`, () => {
        assert.match(judge(rule, resource, { ...config, exemptStacks: ["prod-2"] }), pattern);
        assert.equal(judge(rule, resource, { ...config, exemptStacks: ["prod"] }), "");
      });
    }
    for (const [what, resource, config] of passes) {
      it(`passes ${what}`, () => assert.equal(judge(rule, resource, config), ""));
    }
  });
}

describe("the policy pack", () => {
  it("has cases and a row in the docs for every rule and setting", () => {
    const page = readFileSync(new URL("../../../docs/guides/policies.md", import.meta.url), "utf8");
    assert.deepEqual(
      rules.map(({ name }) => name),
      Object.keys(CASES),
    );
    const words = rules.flatMap(({ name, configSchema }) => [name, ...Object.keys(configSchema.properties)]);
    assert.deepEqual(
      words.filter((word) => !page.includes(`\`${word}\``)),
      [],
    );
  });

  it("judges the plugin's pool as it does the component's, in every case above", () => {
    const cases = Object.entries(CASES).flatMap(([rule, { refuses, passes }]) => [
      ...refuses.map(([, resource, , config]) => ({ rule, resource, config })),
      ...passes.map(([, resource, config]) => ({ rule, resource, config })),
    ]);
    const pools = cases.filter(
      ({ resource }) => resource.type === ROLLOUT_TYPE && typeof resource.props.pool === "object",
    );
    assert.equal(new Set(pools.map(({ rule }) => rule)).size, 6);
    for (const { rule, resource, config } of pools)
      assert.equal(judge(rule, fromPlugin(resource), config), judge(rule, resource, config));
  });

  it("passes over the component, which has the type of the plugin's pool and no inputs", () => {
    const config = { pools: { "*": ["preDrain"] } };
    assert.match(judge("required-hooks", fromPlugin(pool()), config), /has no preDrain hook/);
    assert.equal(judge("required-hooks", { type: POOL_TYPE }, config), "");
  });

  it("makes only drain-before-delete mandatory", () => {
    const strict = rules.filter(({ enforcementLevel }) => enforcementLevel !== "advisory");
    assert.deepEqual(
      strict.map(({ name, enforcementLevel }) => [name, enforcementLevel]),
      [["drain-before-delete", "mandatory"]],
    );
  });

  it("does not pass in silence what it cannot know", () => {
    assert.equal(judge("drain-before-delete", pool({ onDelete: UNKNOWN })), "unknown");
    assert.equal(judge("drain-before-delete", instance({ userData: UNKNOWN })), "unknown");
  });

  it("fails on a limit that it cannot read, even beside an unknown value", () => {
    const check = () => judge("rollout-limits", rollout({ maxUnavailable: UNKNOWN }), { minSoak: "15" });
    assert.throws(check, /minSoak of rollout-limits cannot be "15". It has no unit/);
  });
});
