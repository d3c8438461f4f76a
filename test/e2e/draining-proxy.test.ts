import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { parse, stringify } from "yaml";
import { deployment } from "../sandbox/workloads.ts";
import { adoptedPool, describeDraining, holdApp, sandbox } from "../support/draining.ts";
import { startProxy } from "../support/proxies.ts";

describeDraining("through a proxy in the kubeconfig", () => {
  let proxy;
  afterEach(() => proxy?.stop());

  for (const scheme of ["http", "socks5"] as const) {
    it(`rolls a pool over ${scheme}, though the tunnels break in between`, async () => {
      const web = deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } });
      const { roll, assertReplaced } = await adoptedPool({ workloads: [web] });
      const config = parse(readFileSync(sandbox.cluster.kubeconfig, "utf8"));
      const [{ cluster }] = config.clusters;
      const { port } = new URL(cluster.server);
      proxy = await startProxy(scheme, Number(port));
      Object.assign(cluster, {
        server: `https://localhost:${port}`,
        "tls-server-name": "kubernetes",
        "proxy-url": proxy.url,
      });

      const hold = holdApp("web");
      const run = roll({}, {}, { access: { cluster: "prod", kubeconfig: stringify(config) } });
      await run.until("the first moved pod", () => hold.held().length > 0);
      const before = proxy.asked.length;
      proxy.cut();
      hold.release();
      await run.ends("done");

      assert.equal((await assertReplaced()).evictions.length, 2);
      assert.ok(proxy.asked.length > before);
      assert.deepEqual(new Set(proxy.asked), new Set([`localhost:${port}`]));
    });
  }
});
