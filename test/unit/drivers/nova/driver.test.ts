import assert from "node:assert/strict";
import * as fc from "fast-check";
import { isNamedFor, newServerName } from "../../../../src/drivers/nova/server-metadata.ts";
import { specFor } from "../../../../src/drivers/nova/pool.ts";
import { chooseZones } from "../../../../src/drivers/nova/zones.ts";
import { POOL_LABEL } from "../../../../src/engine/model/node-state.ts";
import { node } from "../../../support/objects.ts";
import { isFieldError } from "../../clients/openstack/support.ts";
import {
  Cloud,
  dropped,
  JOINING,
  journalFor,
  poolMetadata,
  refusal,
  requestFor,
  templateFor,
  specOf,
  TOKEN,
} from "./support.ts";

const ZONED = specOf({ zones: ["a", "b", "c"] });
const inZone = (zone) => ({ "OS-EXT-AZ:availability_zone": zone });
const ours = (name, serverId, rest = {}) => node(name, { serverId, labels: { [POOL_LABEL]: "workers" }, ...rest });

describe("the Nova pool driver", () => {
  let cloud;
  const blue = async (driver, nodes = []) => (await driver.observe(nodes)).groups.get("blue");
  const zonesAskedFor = () => cloud.writes.map(({ body }) => body.server.availability_zone);
  beforeEach(() => (cloud = new Cloud()));

  describe("reading", () => {
    it("takes a group to be its cluster's marked servers, and counts none that is being deleted", async () => {
      cloud.add("one");
      cloud.add("going", { "OS-EXT-STS:task_state": "deleting" });
      cloud.add("foreign", { metadata: poolMetadata("blue", "core") });
      cloud.add("bare", { metadata: {} });
      const { size, status, members, flavorName, madeFor } = await blue(cloud.driver());
      assert.deepEqual([size, status, flavorName, madeFor], [1, "changing", "m1.large", "workers"]);
      assert.deepEqual(members.map(({ id }) => id).sort(), ["going", "one"]);
    });

    it("keeps a member that a list misses", async () => {
      cloud.unlisted.add(cloud.add("one").id);
      const { size, staleNodes } = await blue(cloud.driver(), [ours("one", "one")]);
      assert.deepEqual([size, staleNodes], [1, []]);
    });

    it("shows the pool's stale Nodes, labelled or not, even when no server is left", async () => {
      const early = newServerName("edge", "blue");
      const nodes = [ours("old", "x"), node(early, { serverId: "y", labels: {} }), node("other", { serverId: "z" })];
      const { size, staleNodes } = await blue(cloud.driver(), nodes);
      assert.deepEqual([size, staleNodes], [0, ["old", early]]);
    });

    it("takes no Node for stale that bears the name of a live server", async () => {
      cloud.add("id", { name: "One" });
      assert.deepEqual((await blue(cloud.driver(), [ours("one.local", "not-its-id")])).staleNodes, []);
    });

    it("counts adopted servers before they are marked, and gives them to one pool only", async () => {
      cloud.add("one", { metadata: {} });
      const adopted = { group: "blue", serverIds: ["one"], ports: [], volumes: [] };
      const driver = cloud.driver(specOf(), { adopted });
      assert.equal((await blue(driver)).size, 1);
      const rival = { name: "rival", adopted, specs: [specOf()] };
      assert.throws(() => driver.registerPool(rival), isFieldError("nova.adopt", /pool workers adopts too/));
    });

    it("reads a rebuild as building, and a failed one with its fault", async () => {
      cloud.add("one", { status: "REBUILD", "OS-EXT-STS:power_state": 4 });
      cloud.add("two", { status: "ERROR", "OS-EXT-STS:power_state": 4, fault: { message: "No space" } });
      const read = (await blue(cloud.driver())).members.map(({ status, fault }) => [status, fault]);
      assert.deepEqual(read, [
        ["building", undefined],
        ["failed", "No space"],
      ]);
    });
  });

  describe("creating", () => {
    it("adds only what is missing, however often it is asked", async () => {
      cloud.add("one");
      for (const driver of [cloud.driver(), cloud.driver()]) await driver.create(requestFor(specOf(), 3));
      assert.equal(cloud.writes.length, 2);
    });

    it("finds the server whose reply was lost, even one that shows late, and asks for no other", async () => {
      cloud.onWrite = (body) => {
        cloud.unlisted.add(cloud.create(body).server.id);
        setImmediate(() => cloud.unlisted.clear());
        throw dropped();
      };
      const driver = cloud.driver(specOf(), {}, 60_000);
      await driver.create(requestFor(specOf(), 1));
      assert.deepEqual([cloud.writes.length, (await blue(driver)).size], [1, 1]);
    });

    it("fails for now if a lost request made nothing", async () => {
      cloud.onWrite = () => assert.fail(dropped());
      await assert.rejects(cloud.driver().create(requestFor(specOf(), 1)), { transient: true });
      assert.equal(cloud.writes.length, 1);
    });

    it("blames the quota, and not the user's role, for a refusal over quota", async () => {
      cloud.onWrite = () => assert.fail(refusal(403, "Maximum number of ports exceeded"));
      await assert.rejects(cloud.driver().create(requestFor(specOf(), 1)), /ports exceeded\. Raise that quota/);
    });

    it("gives a replacement the zone of the server that it replaces", async () => {
      for (const zone of ["a", "b", "c"]) cloud.add(zone, inZone(zone));
      await cloud.driver(ZONED).create({ ...requestFor(ZONED, 4), leaving: ["c"] });
      assert.deepEqual(zonesAskedFor(), ["c"]);
    });

    it("fills one zone before the next, for a rollout that goes zone by zone", async () => {
      const spec = { ...ZONED, size: 5, rollout: { ...ZONED.rollout, byZone: true } };
      cloud.add("first", inZone("a"));
      await cloud.driver(spec).create(requestFor(spec, 4));
      assert.deepEqual(zonesAskedFor().sort(), ["a", "b", "b"]);
    });

    it("passes over a zone that is down", async () => {
      cloud.zones.a = false;
      await cloud.driver(ZONED).create(requestFor(ZONED, 3));
      assert.deepEqual(zonesAskedFor(), ["b", "c", "b"]);
    });

    it("deletes a failed server before it asks for another, and spares one that has recovered", async () => {
      cloud.add("failed", { status: "ERROR" });
      const recovered = cloud.add("recovered", { status: "ERROR" });
      const driver = cloud.driver();
      const group = await blue(driver);
      recovered.status = "ACTIVE";
      await driver.retry(group, group.members, requestFor(specOf(), 2));
      assert.deepEqual(
        cloud.writes.map(({ method, path }) => `${method} ${path}`),
        ["DELETE /servers/failed", "POST /servers"],
      );
    });

    describe("while the machine's time jumps ahead", () => {
      const { now } = Date;
      beforeEach(() => {
        let hours = 0;
        Date.now = () => now() + hours++ * 3_600_000;
      });
      afterEach(() => {
        Date.now = now;
      });

      it("still waits for a failed server to go", async () => {
        cloud.add("failed", { status: "ERROR" });
        cloud.onWrite = () => {
          cloud.onWrite = undefined;
          setImmediate(() => (cloud.servers = []));
          return {};
        };
        const driver = cloud.driver(specOf(), {}, 60_000);
        const group = await blue(driver);
        await driver.retry(group, group.members, requestFor(specOf(), 1));
        assert.equal(cloud.writes.at(-1).method, "POST");
      });

      it("still waits for the server whose reply was lost", async () => {
        cloud.onWrite = (body) => {
          cloud.unlisted.add(cloud.create(body).server.id);
          setImmediate(() => cloud.unlisted.clear());
          throw dropped();
        };
        await cloud.driver(specOf(), {}, 60_000).create(requestFor(specOf(), 1));
        assert.equal(cloud.writes.length, 1);
      });
    });
  });

  it("removes nothing from a group that has changed", async () => {
    cloud.add("one");
    const driver = cloud.driver();
    const group = await blue(driver);
    cloud.add("two");
    await assert.rejects(driver.remove(group, group.members), { transient: true });
    assert.deepEqual(cloud.writes, []);
  });

  it("deletes a server's own ports with it, and none that has been moved to another server", async () => {
    cloud.add("one");
    const port = (id, device_id) => ({ id, device_id, name: "one", description: "node-rollout:project:edge:workers" });
    cloud.ports = [port("detached", ""), port("attached", "one"), port("moved", "theirs")];
    cloud.ports.push({ ...port("namesake", ""), description: "" });
    const driver = cloud.driver();
    await driver.empty(await blue(driver));
    assert.deepEqual(
      cloud.writes.map(({ path }) => path),
      ["/servers/one", "/ports/detached", "/ports/attached"],
    );
  });

  describe("secrets", () => {
    const key = "-----BEGIN KEY-----\nline-of-the-private-key\n-----END KEY-----\n";
    const spec = specOf({ userData: "{{ secrets.token }} {{ secrets.key }}", secrets: { token: TOKEN, key } });

    it("are taken out of console logs and faults", async () => {
      cloud.add("one", { status: "ERROR", fault: { message: `bad ${TOKEN}` } });
      cloud.onWrite = () => ({ output: `+ join ${TOKEN}\n[1.0] line-of-the-private-key\n${btoa(TOKEN)}` });
      const driver = cloud.driver(spec);
      assert.equal(await driver.consoleLog("one"), "+ join [secret]\n[1.0] [secret]\n[secret]");
      assert.equal((await driver.readServer("one")).fault, "bad [secret]");
    });

    it("include the lines of user data, and its base64 as a console wraps it", async () => {
      const userData = `#cloud-config\nruncmd:\n  - echo ${"private ".repeat(20)}remark\n`;
      const wrapped = btoa(userData).match(/.{1,76}/g);
      cloud.onWrite = () => ({ output: [`+ echo ${"private ".repeat(20)}remark`, ...wrapped, "login:"].join("\n") });
      const log = await cloud.driver(specOf({ userData })).consoleLog("one");
      assert.deepEqual(log.split("\n"), ["+ [secret]", ...wrapped.map(() => "[secret]"), "login:"]);
    });

    it("stay out of an error in which Nova quotes the request", async () => {
      cloud.onWrite = ({ server }) =>
        assert.fail(refusal(400, `Invalid user_data. Value: ${server.user_data.slice(0, 40)}`));
      await assert.rejects(cloud.driver(spec).create(requestFor(spec, 1)), /objects to nova\.userData\.$/);
    });
  });

  describe("rebuilding and stopping", () => {
    it("asks for microversion 2.93 only for a server on a volume, and explains a cloud without it", async () => {
      cloud.add("local");
      cloud.add("volume", { image: "" });
      for (const id of ["local", "volume"]) await cloud.nova.rebuild(id, "new");
      const versions = cloud.writes.map(({ headers }) => headers["openstack-api-version"]);
      assert.deepEqual(versions, ["compute 2.1", "compute 2.93"]);
      cloud.onWrite = () => assert.fail(refusal(406, "Version 2.93 is not supported"));
      await assert.rejects(cloud.nova.rebuild("volume", "new"), /boots from a volume.*2\.93/);
    });

    it("gives a member the present user data, and rebuilds without it on a cloud that is too old", async () => {
      cloud.add("one");
      const driver = cloud.driver(specOf(JOINING));
      await blue(driver);
      cloud.onWrite = ({ rebuild }) => rebuild.user_data && assert.fail(refusal(406, "Version 2.57 is not supported"));
      await driver.rebuildServer("one", "new");
      assert.deepEqual(
        cloud.writes.map(({ body }) => body.rebuild),
        [{ imageRef: "new", user_data: btoa(`join ${TOKEN}`) }, { imageRef: "new" }],
      );
    });

    it("takes a lost reply for success only if the rebuild has begun", async () => {
      const server = cloud.add("one");
      cloud.onWrite = () => assert.fail(dropped());
      await assert.rejects(cloud.nova.rebuild("one", "new"), { transient: true });
      Object.assign(server, { status: "REBUILD", image: { id: "new" } });
      await cloud.nova.rebuild("one", "new");
    });

    it("takes a conflict for success only if the server is off", async () => {
      const server = cloud.add("one");
      cloud.onWrite = () => assert.fail(refusal(409, "Instance is locked"));
      await assert.rejects(cloud.nova.stop("one"), /locked/);
      Object.assign(server, { status: "SHUTOFF", "OS-EXT-STS:power_state": 4 });
      await cloud.nova.stop("one");
    });
  });
});

describe("the recipe for a generation", () => {
  const before = specOf(JOINING);
  const now = specOf({ userData: `${JOINING.userData} --new`, secrets: { token: "rotated" } });

  it("is the present spec's, with whichever image the generation has", () => {
    const request = { ...requestFor(now, 1), imageId: "old", template: templateFor(now, "old") };
    assert.deepEqual(specFor({ specs: [now, before] }, request).nova, now.nova);
  });

  it("is the previous spec's for a way back, with the present secrets", () => {
    const { userData, secrets } = specFor({ specs: [now, before] }, requestFor(before, 1)).nova;
    assert.deepEqual([userData, secrets], [JOINING.userData, { token: "rotated" }]);
  });

  it("is found for the version on which a pool updated in place has settled", () => {
    const at = (version) => specOf({}, { inPlace: { method: "hook", version }, hooks: { update: [{ run: ["x"] }] } });
    assert.ok(specFor({ specs: [at("2")], journal: journalFor(at("1")) }, requestFor(at("1"), 1)));
  });

  it("is never guessed", () => {
    assert.throws(() => specFor({ specs: [now] }, requestFor(before, 1)), /Restore the old config/);
  });
});

describe("placing and naming servers", () => {
  it("keeps a group's zones within one of each other, in whatever steps it grows", async () => {
    const zones = ["a", "b", "c"];
    const others = fc.array(fc.record({ zone: fc.constantFrom(...zones) }));
    await fc.assert(
      fc.property(fc.array(fc.nat(5)), others, (steps, old) => {
        const own = [];
        for (const step of steps) own.push(...chooseZones(zones, step, own, old).map((zone) => ({ zone })));
        const counts = zones.map((zone) => own.filter((server) => server.zone === zone).length);
        assert.ok(Math.max(...counts) - Math.min(...counts) <= 1);
      }),
    );
  });

  it("fills the zone that the old generation has left", () => {
    assert.deepEqual(chooseZones(["a", "b", "c"], 1, [{ zone: "a" }], [{ zone: "a" }, { zone: "b" }]), ["c"]);
  });

  it("makes a host name of any cluster's name", async () => {
    const group = `${"w".repeat(20)}-0123abcd-12`;
    await fc.assert(
      fc.property(fc.string({ maxLength: 80 }), (cluster) => {
        const name = newServerName(cluster, group);
        assert.match(name, /^[a-z0-9][-a-z0-9]{1,62}$/);
        assert.ok(isNamedFor(group, `${name}.novalocal`));
      }),
    );
  });
});
