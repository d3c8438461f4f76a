import assert from "node:assert/strict";
import { hasSurplusServers } from "../../../../src/service/status/drift.ts";
import { apiServerErrors, rebuildErrors, bootstrapTokenErrors } from "../../../../src/drivers/nova/join-checks.ts";
import { POOL_LABEL } from "../../../../src/engine/model/node-state.ts";
import { node } from "../../../support/objects.ts";
import { Cloud, JOINING, journalFor, poolMetadata, refusal, specOf, TOKEN } from "./support.ts";

const textOf = (fieldErrors) => fieldErrors.map(({ path, message }) => `${path}: ${message}`).join("\n");
const NONE = /^$/;

describe("a kubeadm token in user data", () => {
  const join = "kubeadm join a:6443 --token {{ secrets.token }} --discovery-token-ca-cert-hash sha256:0";
  const config = "discovery:\n  bootstrapToken:\n    token: {{ secrets.token }}";
  for (const [claim, userData, signedBy, pattern] of [
    ["passes while the cluster signs with it", join, "abcdef", NONE],
    ["is refused once the cluster does not", join, "zzzzzz", /^nova.userData: has a kubeadm token that has expired/],
    ["is found in a JoinConfiguration too", config, "zzzzzz", /has expired/],
    ["is not mistaken for another distribution's", "cluster:\n  token: {{ secrets.token }}", "zzzzzz", NONE],
  ]) {
    it(claim, () => {
      const text = textOf(
        bootstrapTokenErrors(specOf({ ...JOINING, userData }).nova, { [`jws-kubeconfig-${signedBy}`]: "a..b" }),
      );
      assert.match(text, pattern);
      assert.ok(!text.includes(TOKEN));
    });
  }
});

describe("a rebuild of a Nova server", () => {
  const k3s = { nodes: [node("one", { serverId: "one", kubeletVersion: "v1.34.1+k3s1" })] };
  const lacking = (ability) => ({ can: { replaceUserData: true, reimageVolumes: true, [ability]: false } });
  for (const [claim, nova, rest, pattern] of [
    ["passes with the pool's present user data", JOINING, { adoptedIds: ["one"] }, NONE],
    ["is refused for an adopted server with none", {}, { adoptedIds: ["one"] }, /has no nova.userData/],
    ["passes for one with nova.join", { join: "kubeadm" }, { adoptedIds: ["one"] }, NONE],
    ["is refused where Nova would keep an old secret", JOINING, lacking("replaceUserData"), /lacks microversion 2.57/],
    ["is refused there with nova.join too", { join: "kubeadm" }, lacking("replaceUserData"), /lacks microversion 2.57/],
    ["passes there if the user data has no secret", { userData: "join" }, lacking("replaceUserData"), NONE],
    ["is refused where Nova cannot wipe a volume", { bootVolume: { size: 9 } }, lacking("reimageVolumes"), /2.93/],
    ["is refused if k3s would lose its node password", JOINING, k3s, /node one would lose its node password/],
    ["passes if the user data writes that", { userData: "echo x >/etc/rancher/node/password" }, k3s, NONE],
  ]) {
    it(claim, () => {
      const spec = specOf(nova);
      const servers = [{ id: "one", name: "one" }];
      const rebuild = { spec, nova: spec.nova, servers, adoptedIds: [], nodes: [], ...lacking("nothing"), ...rest };
      assert.match(textOf(rebuildErrors(rebuild)), pattern);
    });
  }

  it("learns from Nova what it can do", async () => {
    const { nova } = new Cloud();
    nova.service.send = async (_, __, { headers }) => {
      if (headers["openstack-api-version"] === "compute 2.93") throw refusal(406, "Version 2.93 is not supported");
    };
    assert.deepEqual(await nova.rebuildSupport(), { replaceUserData: true, reimageVolumes: false });
  });
});

describe("a kubeconfig for a control plane", () => {
  const going = [{ name: "Control-0", addresses: ["192.0.2.5", "2001:db8::5"] }];
  for (const [host, pattern] of [
    ["192.0.2.5", /^kubeconfig: .*server Control-0 and goes/],
    ["[2001:db8::5]", /Control-0/],
    ["control-0", /Control-0/],
    ["192.0.2.100", NONE],
  ]) {
    it(`is ${pattern === NONE ? "accepted" : "refused"} if it leads to ${host}`, () => {
      assert.match(textOf(apiServerErrors(`https://${host}:6443`, going)), pattern);
    });
  }
});

describe("a Nova pool at rest", () => {
  const labelled = [node("late", { serverId: "late", labels: { [POOL_LABEL]: "renamed" } })];
  for (const [claim, group, nodes, expected] of [
    ["has a surplus with one server too many", "blue", [], true],
    ["has one with a server of a generation that it has forgotten", "grey", [], true],
    ["has none with a server that a pool has seen and let go", "grey", labelled, false],
  ]) {
    it(claim, async () => {
      const cloud = new Cloud();
      for (const id of ["a", "b", "c"]) cloud.add(id);
      const surplus = async () => hasSurplusServers(journalFor(specOf()), await cloud.driver().observe(nodes), nodes);
      assert.equal(await surplus(), false);
      cloud.add("late", { metadata: poolMetadata(group) });
      assert.equal(await surplus(), expected);
    });
  }
});
