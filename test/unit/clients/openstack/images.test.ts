import assert from "node:assert/strict";
import { Glance } from "../../../../src/clients/openstack/glance.ts";
import { serve } from "../../../sandbox/cloud/http.ts";
import { Transport } from "../../../../src/clients/openstack/http/transport.ts";
import { glance as service } from "../../../sandbox/cloud/glance.ts";
import { Inventory } from "../../../sandbox/cloud/inventory.ts";
import { isFieldError } from "./support.ts";

describe("a community image", () => {
  const inventory = new Inventory();
  const transport = new Transport({ tls: { rejectUnauthorized: true }, env: {}, signal: new AbortController().signal });
  let front, glance, strangers;

  before(async () => {
    front = await serve({ image: service(inventory) });
    glance = new Glance({
      endpoint: async () => `${front.url}/image/v2`,
      send: (call) => transport.send(call),
    });
  });
  beforeEach(() => {
    inventory.reset();
    strangers = inventory.addImage({ name: "ubuntu", visibility: "community", owner: "another-project" });
  });
  after(() => Promise.all([transport.close(), front.stop()]));

  it("of another project is never found by its name", async () => {
    await assert.rejects(glance.image("ubuntu"), isFieldError("image", /no image "ubuntu".*only by its id/));
    assert.equal(await glance.idOf("ubuntu"), undefined);
  });

  it("of another project is found by its id", async () => {
    assert.equal((await glance.image(strangers)).id, strangers);
  });

  for (const own of [{ hidden: true }, { visibility: "community" }]) {
    it(`of another project does not stand in the way of the project's own with ${JSON.stringify(own)}`, async () => {
      const id = inventory.addImage({ name: "ubuntu", ...own });
      assert.equal((await glance.image("ubuntu")).id, id);
    });
  }
});
