import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { createClusterPort } from "../../../../src/clients/kubernetes/cluster-port.ts";
import { selfSigned } from "../../../sandbox/cluster/certificate.ts";
import { until } from "../../../sandbox/until.ts";
import { answer, kubeconfigFor, refuse, useFakes } from "./fake-server.ts";

const CALL = { method: "GET", path: "/version" };

describe("requests to Kubernetes", () => {
  const { serve, client, fake, defer } = useFakes();
  const tls = selfSigned("api.cluster.test");
  const trusted = { "certificate-authority-data": btoa(tls.cert) };
  const ok = (_, response) => answer(response, { ok: true });
  const call = (cluster, user?, env?) => client(kubeconfigFor(cluster, user), env).api.send(CALL);

  it("take a 403 for a transient error only just after an outage", async () => {
    const message = 'nodes is forbidden: User "tester" cannot patch resource "nodes" in API group ""';
    const forbid = (response) => refuse(response, 403, { message });
    for (const outage of [(response) => response.destroy(), (response) => refuse(response, 503)]) {
      const replies = [forbid, outage, forbid, (response) => answer(response, { ok: true })];
      const { api } = await fake((_, response) => replies.shift()(response));
      await assert.rejects(api.send(CALL), { code: 403, transient: false });
      assert.deepEqual(await api.send(CALL), { ok: true });
    }
  });

  describe("over TLS", () => {
    it("share a connection, and carry the token, the impersonation and the path prefix", async () => {
      const { url, requests } = await serve(ok, tls);
      const user = { token: "t", as: "deployer", "as-groups": ["a", "b"] };
      const { api } = client(kubeconfigFor({ server: `${url}/k8s/prod`, ...trusted }, user));
      for (let count = 0; count < 10; count++) await api.send(CALL);
      assert.ok(new Set(requests.map(({ incoming }) => incoming.socket)).size <= 2);
      const { headers, url: path } = requests[0].incoming;
      const sent = [path, headers.authorization, headers["impersonate-user"], headers["impersonate-group"]];
      assert.deepEqual(sent, ["/k8s/prod/version", "Bearer t", "deployer", "a, b"]);
    });

    it("verify the server unless told not to", async () => {
      const { url, requests } = await serve(ok, tls);
      const untrusted = { name: "ConfigError", message: /^kubeconfig: TLS with .* failed/ };
      await assert.rejects(call({ server: url }), untrusted);
      await assert.rejects(call({ server: url, ...trusted, "tls-server-name": "other.test" }), untrusted);
      assert.equal(requests.length, 0);
      await call({ server: url, ...trusted, "tls-server-name": "api.cluster.test" });
      await call({ server: url, "insecure-skip-tls-verify": true });
    });

    it("present a client certificate", async () => {
      const own = selfSigned("user");
      const { url, requests } = await serve(ok, { ...tls, requestCert: true, ca: own.cert });
      const user = { "client-certificate-data": btoa(own.cert), "client-key-data": btoa(own.key) };
      await call({ server: url, ...trusted }, user);
      assert.equal(requests[0].incoming.socket.authorized, true);
    });

    it("read a token file again after a 401, and blame the kubeconfig only if it never worked", async () => {
      const dir = mkdtempSync(join(tmpdir(), "token-"));
      defer(() => rmSync(dir, { recursive: true }));
      const tokenFile = join(dir, "token");
      let valid = "first";
      const check = ({ incoming }, response) =>
        incoming.headers.authorization === `Bearer ${valid}` ? answer(response, {}) : refuse(response, 401);
      const { url } = await serve(check, tls);
      writeFileSync(tokenFile, "wrong-secret\n");
      const { api } = client(kubeconfigFor({ server: url, ...trusted }, { tokenFile }));
      await assert.rejects(api.send(CALL), {
        name: "ConfigError",
        message: /credentials of user "tester". Renew them.$/,
      });
      for (valid of ["first", "second"]) {
        writeFileSync(tokenFile, `${valid}\n`);
        await api.sendOnce(CALL);
      }
      valid = "third";
      await assert.rejects(api.send(CALL), { name: "RolloutError", transient: true });
    });

    it("never follow a redirect", async () => {
      const elsewhere = await serve(ok, tls);
      const location = `${elsewhere.url}/login?code=secret`;
      const { url } = await serve((_, response) => response.writeHead(307, { location }).end(), tls);
      await assert.rejects(call({ server: url, ...trusted }, { token: "t" }), /redirects to https:[/\d.:]+, and/);
      assert.equal(elsewhere.requests.length, 0);
    });
  });

  describe("through a proxy", () => {
    const server = "https://api.cluster.test:6443";

    function tunnel(socket, port) {
      const upstream = connect(port, "127.0.0.1");
      for (const end of [socket, upstream]) defer(() => end.on("error", () => undefined).destroy());
      socket.pipe(upstream).pipe(socket);
    }

    it("tunnel by proxy-url or HTTPS_PROXY, with the proxy's login", async () => {
      const [target, proxy, tunnels] = [await serve(ok, tls), await serve(ok), []];
      proxy.server.on("connect", ({ url, headers }, socket) => {
        tunnels.push([url, headers["proxy-authorization"], headers.authorization]);
        socket.write("HTTP/1.1 200 OK\r\n\r\n");
        tunnel(socket, target.port);
      });
      const address = `http://me:pw@127.0.0.1:${proxy.port}`;
      await call({ server, ...trusted, "proxy-url": address }, { token: "t" });
      await call({ server, ...trusted }, { token: "t" }, { HTTPS_PROXY: address });
      assert.deepEqual(tunnels, Array(2).fill(["api.cluster.test:6443", `Basic ${btoa("me:pw")}`, undefined]));
    });

    it("speak SOCKS5", async () => {
      const target = await serve(ok, tls);
      const proxy = createServer(async (socket) => {
        await once(socket, "data");
        socket.write(Buffer.from([5, 0]));
        await once(socket, "data");
        socket.write(Buffer.from([5, 0, 0, 1, 127, 0, 0, 1, 0, 0]));
        tunnel(socket, target.port);
      });
      await once(proxy.listen(0, "127.0.0.1"), "listening");
      defer(() => proxy.close());
      const reply = await call({ server, ...trusted, "proxy-url": `socks5://127.0.0.1:${proxy.address().port}` });
      assert.deepEqual(reply, { ok: true });
    });
  });

  it("carry no token over plain HTTP", async () => {
    const { url, requests } = await serve(ok);
    await call({ server: url }, { token: "t" });
    assert.equal(requests[0].incoming.headers.authorization, undefined);
  });

  it("are repeated after brief failures, and not after a refusal", async () => {
    const replies = [
      (response) => response.destroy(),
      (response) => refuse(response, 503),
      (response) => refuse(response, 422),
    ];
    const { api, requests } = await fake((_, response) => replies.shift()(response));
    await assert.rejects(api.send(CALL), { code: 422, transient: false });
    assert.equal(requests.length, 3);
  });

  it("end with the signal's reason", async () => {
    const { api, stop, requests } = await fake(() => undefined);
    const pending = api.send(CALL);
    await until("the request", () => requests.length === 1);
    stop.abort(new Error("stopped"));
    await assert.rejects(pending, /stopped/);
  });

  it("page through a compressed list, and start again if its token expires", async () => {
    const page = (items, token?) => (response) =>
      response
        .writeHead(200, { "content-encoding": "gzip" })
        .end(gzipSync(JSON.stringify({ items, metadata: { resourceVersion: "9", continue: token } })));
    const replies = [page([1], "a"), (response) => refuse(response, 410), page([2], "b"), page([], "c"), page([3, 4])];
    const { api, requests } = await fake((_, response) => replies.shift()(response));
    const listing = await api.list("/things", (raw) => (raw === 4 ? undefined : raw));
    assert.deepEqual(listing, { items: [2, 3], resourceVersion: "9" });
    assert.deepEqual(
      requests.map(({ url }) => url.searchParams.get("continue")),
      [null, "a", null, "b", "c"],
    );
  });

  describe("that evict", () => {
    const pod = { namespace: "shop", name: "web", uid: "u" };
    const budget = { causes: [{ reason: "DisruptionBudget", message: "web is still being processed" }] };
    const policy = `pods "web" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no`;
    const cases = [
      ["a budget that is not yet counted", 429, { details: budget }, "budget"],
      ["a negative budget", 403, { message: 'poddisruptionbudget.policy "web" is forbidden: negative' }, "budget"],
      ["an admission policy", 422, { message: policy }, "webhook"],
      ["a conflict while the pod is still there", 409, { reason: "Conflict" }, "server"],
      ["a timeout", 504, {}, "server"],
    ];
    for (const [what, code, status, by] of cases) {
      it(`put ${what} down to the ${by}`, async () => {
        const { api, requests } = await fake(({ method }, response) =>
          method === "POST"
            ? refuse(response.setHeader("retry-after", "10"), code, status)
            : answer(response, { metadata: pod }),
        );
        assert.equal((await createClusterPort(api).evict(pod)).by, by);
        const [only, ...repeats] = requests.filter(({ method }) => method === "POST");
        assert.deepEqual([JSON.parse(only.body).deleteOptions, repeats], [{ preconditions: { uid: "u" } }, []]);
        assert.equal(api.transport.pauseMs, 0);
      });
    }

    it("hold back all requests when the server is overloaded", async () => {
      const { api, requests, stop } = await fake((_, response) =>
        response.writeHead(429, { "retry-after": "30" }).end("Too many"),
      );
      assert.equal((await createClusterPort(api).evict(pod)).by, "server");
      const next = api.send(CALL);
      await assert.rejects(api.transport.send(CALL, stop.signal), { code: 429 });
      stop.abort(new Error("stopped"));
      await assert.rejects(next, /stopped/);
      assert.equal(requests.length, 2);
    });

    it("do not take a proxy's 404 for a pod that is gone", async () => {
      const { api } = await fake((_, response) => response.writeHead(404).end("no route"));
      await assert.rejects(createClusterPort(api).evict(pod), { code: 404 });
      await assert.rejects(createClusterPort(api).deletePod(pod), { code: 404 });
    });
  });
});
