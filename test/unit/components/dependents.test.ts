import assert from "node:assert/strict";
import { registerPool, poolSummaryOf } from "../../../components/node-pool/dependents.ts";

describe("a pool's followers", () => {
  it("are the pools of its cluster that wait for it, directly or not", async () => {
    const [a, b, c, d] = [{}, {}, {}, {}];
    const declare = (pool, name, dependsOn, cluster = "prod") =>
      registerPool(pool, { summary: { name }, cluster: { cluster }, dependsOn });
    const all = [declare(a, "a"), declare(b, "b", a), declare(c, "c", [b, {}]), declare(d, "d", [a], "staging")];
    const names = (await Promise.all(all)).map((followers) => followers.map(({ name }) => name));
    assert.deepEqual(names, [["b", "c"], ["c"], [], []]);
  });

  it("are summarised without waiting for any value", () => {
    const args = { image: Promise.resolve("x"), flavor: "m1.large", magnumLabels: { a: Promise.resolve("b") } };
    assert.deepEqual(poolSummaryOf("a", args), { name: "a", flavor: "m1.large" });
  });
});
