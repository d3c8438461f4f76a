import assert from "node:assert/strict";
import { createAuthority } from "../../sandbox/cluster/certificate.ts";
import { startProxy } from "../../support/proxies.ts";
import { answer, useFakes } from "./kubernetes/fake-server.ts";
import { CLIENTS } from "../lib/clients.ts";

describe("the reach of credentials", () => {
  const { serve, defer } = useFakes();
  const authority = createAuthority("private-ca");
  const { cert: ca } = authority;
  const identity = authority.issue("server", ["127.0.0.1"]);
  const ok = (_, response) => answer(response, {});
  const UNTRUSTED = /certificate|TLS with/;

  for (const [client, call] of Object.entries(CLIENTS)) {
    // A hook takes a private CA only from NODE_EXTRA_CA_CERTS, and etcd never goes through a proxy.
    const [isHook, isEtcd] = [client.includes("hook"), client.includes("etcd")];

    describe(`in ${client}`, () => {
      for (const status of [301, 302, 303, 307, 308]) {
        it(`ends at a ${status} to another port, name or scheme`, async () => {
          const tls = isHook ? undefined : identity;
          const [other, plain] = [await serve(ok, tls), await serve(ok)];
          let location;
          const first = await serve((_, response) => response.writeHead(status, { location }).end(), tls);
          const renamed = first.url.replace("127.0.0.1", "localhost");
          const targets = [other.url, other.url.replace(/^\w+:/, ""), plain.url, renamed];
          for (location of targets) await assert.rejects(call(first.url, { ca }), /redirect|30\d/i);
          assert.deepEqual([first.requests.length, other.requests, plain.requests], [targets.length, [], []]);
        });
      }

      for (const [whose, shown] of Object.entries({
        "another CA": createAuthority("private-ca").issue("server", ["127.0.0.1"]),
        "another host": authority.issue("server"),
      })) {
        it(`ends at a certificate of ${whose}, whatever NODE_TLS_REJECT_UNAUTHORIZED says`, async () => {
          const { url, port, requests } = await serve(ok, shown);
          process.env.NODE_TLS_REJECT_UNAUTHORIZED = "0";
          defer(() => delete process.env.NODE_TLS_REJECT_UNAUTHORIZED);
          await assert.rejects(call(url, { ca }), UNTRUSTED);
          const proxy = await startProxy("http", port);
          defer(proxy.stop);
          await assert.rejects(call(url, { ca, env: { https_proxy: proxy.url } }), UNTRUSTED);
          assert.deepEqual([requests, proxy.asked.length > 0], [[], !isEtcd]);
        });
      }

      if (isHook) return;
      it(`takes in a private CA only if it is given${isEtcd ? "" : ", or the check is turned off"}`, async () => {
        const { url, requests } = await serve(ok, identity);
        await assert.rejects(call(url), UNTRUSTED);
        await call(url, { ca });
        if (!isEtcd) await call(url, { insecure: true });
        assert.equal(requests.length, isEtcd ? 1 : 2);
      });
    });
  }
});
