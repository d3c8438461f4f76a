import assert from "node:assert/strict";
import { quorumBlockedReason } from "../../../../src/agent/heat/quorum.ts";

describe("etcd's quorum, before Heat changes master a", () => {
  const host = (name) => ({ name, addresses: [] });
  const masters = { changing: host("a"), others: [host("b"), host("c")] };
  const etcd = (names, down = "") => ({
    members: [...names].map((name) => ({
      id: name,
      name,
      hosts: [],
      unhealthyReason: name === down ? "is down" : undefined,
    })),
  });
  const [rebuild, unsure] = [{ restarts: true }, { restarts: false }];
  const [script, reboot] = [false, true].map((restarts) => ({ by: "upgrade", restarts }));
  const cases = [
    ["lets one of three healthy members go", rebuild, etcd("abc"), undefined],
    ["refuses while another member is down", rebuild, etcd("abc", "b"), /member b is down/],
    ["lets a master whose own member is down be repaired", rebuild, etcd("abc", "a"), undefined],
    ["refuses one of two", rebuild, etcd("ab"), /left with 1 healthy members, and needs 2/],
    ["refuses a reboot of the only one", reboot, etcd("a"), /left with 0/],
    ["takes a change that it cannot read for a stop", unsure, etcd("a"), /left with 0/],
    ["lets a script that orders no restart run on the only one", script, etcd("a"), undefined],
    ["holds such a script while another member is down", script, etcd("abc", "c"), /member c is down/],
    ["refuses while a member may be this master's", rebuild, etcd("bcx"), /member x matches no control-plane node/],
    ["refuses when etcd does not answer", rebuild, { error: "no route" }, /cannot be read: no route/],
    ["refuses a stop when it has no way to etcd", rebuild, undefined, /Set heat\.controlPlane\.etcd/],
    ["needs no way to etcd for a script", script, undefined, undefined],
  ];
  for (const [what, change, reading, expected] of cases) {
    it(what, () =>
      assert.match(quorumBlockedReason(change, masters, reading)?.message ?? "none", expected ?? /^none$/),
    );
  }
});
