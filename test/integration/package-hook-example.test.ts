import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";

const HOOK = join(import.meta.dirname, "../../examples/cluster/rotation.ts");

const OPENSTACK = `#!/bin/sh
case "$*" in
  "loadbalancer member list pool --format json") echo "$MEMBERS" ;;
  "port list --server server --format json") echo "$PORTS" ;;
  *) echo "$*" >> changes ;;
esac
`;

const ADDRESSES = [
  { subnet_id: "storage", ip_address: "10.9.0.1" },
  { subnet_id: "nodes", ip_address: "10.20.0.7" },
];

describe("the example's load-balancer hook, with a stand-in for openstack", () => {
  const create = "--name server --subnet-id nodes --address 10.20.0.7 --protocol-port 30080 pool";
  const cases = [
    ["adds a server by its address in the subnet", "in", "other", `loadbalancer member create --wait ${create}`],
    ["adds it only once", "in", "server", ""],
    ["takes it out", "out", "server", "loadbalancer member delete --wait pool member"],
    ["takes no other out", "out", "other", ""],
  ];
  for (const [behaviour, direction, memberName, changes] of cases) {
    it(behaviour, () => {
      const cwd = mkdtempSync(join(tmpdir(), "node-rollout-hook-"));
      try {
        writeFileSync(join(cwd, "openstack"), OPENSTACK, { mode: 0o755 });
        writeFileSync(join(cwd, "changes"), "");
        const env = {
          PATH: [cwd, "/usr/bin", "/bin"].join(delimiter),
          MEMBERS: JSON.stringify([{ id: "member", name: memberName }]),
          PORTS: JSON.stringify([{ "Fixed IP Addresses": ADDRESSES }]),
          ...{ NODE_ROLLOUT_SERVER_ID: "server", BALANCER_POOL_ID: "pool", SUBNET_ID: "nodes", NODE_PORT: "30080" },
        };
        const { status, stderr } = spawnSync(process.execPath, [HOOK, direction], { cwd, env, encoding: "utf8" });
        assert.equal(status, 0, stderr);
        assert.equal(readFileSync(join(cwd, "changes"), "utf8").trim(), changes);
      } finally {
        rmSync(cwd, { recursive: true });
      }
    });
  }
});
