import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { tmpdir } from "node:os";
import { resolveMember } from "../../../../src/clients/etcd/member-status.ts";
import { openEtcd } from "../../../../src/clients/etcd/index.ts";
import { parsePool } from "../../../../src/config/schema/pool.ts";
import { createAuthority } from "../../../sandbox/cluster/certificate.ts";

const authority = createAuthority("etcd-ca");
const credentials = { ca: authority.cert, ...authority.issue("client") };
const secret = credentials.key.split("\n")[1];
const pool = { image: "i", flavor: "f", size: 3, nova: { networks: ["n"] } };
const specOf = (etcd) => parsePool("masters", { ...pool, controlPlane: { etcd } }).controlPlane.etcd;

describe("the etcd port", () => {
  const closing = new AbortController();
  const port = openEtcd({ cwd: tmpdir(), signal: closing.signal });
  const servers = [];
  after(() => {
    closing.abort();
    for (const server of servers) server.close();
  });

  async function listen(server, scheme) {
    servers.push(server.listen(0, "127.0.0.1"));
    await once(server, "listening");
    return `${scheme}://127.0.0.1:${server.address().port}`;
  }

  const badInput: [string, object, RegExp][] = [
    ["an endpoint with no scheme", { ...credentials, endpoints: ["10.0.0.1:2379"] }, /endpoints\[0\]: must be a URL/],
    ["a password in an endpoint", { endpoints: [`http://a:${secret.replace(/\W/g, "")}@b`] }, /must be a URL/],
    ["http beside https", { endpoints: ["http://a", "https://b"] }, /mix http and https/],
    ["http with a certificate", { ...credentials, endpoints: ["http://a"] }, /would go unused/],
    ["no CA", {}, /etcd\.ca: is missing/],
    ["a certificate with no key", { ...credentials, key: undefined }, /etcd\.key: is missing/],
    ["a key in a list", { ...credentials, key: [credentials.key] }, /etcd\.key: must be the path or the text/],
    ["a missing file", { ...credentials, ca: "absent.crt" }, /etcd\.ca: cannot read \S+absent\.crt \(ENOENT\)/],
    ["a key with no armour", { ...credentials, key: secret }, /etcd\.key: cannot read such a file/],
    ["a key for a certificate", { ...credentials, cert: credentials.key }, /etcd\.cert: holds no certificate/],
    ["another's key", { ...credentials, cert: authority.issue("other").cert }, /is not the key of cert/],
  ];
  for (const [what, etcd, pattern] of badInput) {
    it(`refuses ${what}, and quotes no key`, async () => {
      const error = await (async () => port.read(specOf(etcd), []))().then(assert.fail, (thrown) => thrown);
      assert.equal(error.name, "ConfigError");
      assert.match(error.message, pattern);
      assert.ok(!error.message.includes(secret.slice(0, 20)));
    });
  }

  const strangers = {
    "another CA": createAuthority("etcd-ca").issue("member", ["127.0.0.1"]),
    "another host": authority.issue("member"),
  };
  for (const maxVersion of ["TLSv1.2", "TLSv1.3"]) {
    for (const [whose, identity] of Object.entries(strangers)) {
      it(`shows no client certificate to a server with that of ${whose}, under ${maxVersion}`, async () => {
        const server = createTlsServer({ ...identity, ca: authority.cert, requestCert: true, maxVersion });
        const endpoints = [await listen(server, "https")];
        const shown = [];
        server.on("secureConnection", (socket) => shown.push(socket.getPeerCertificate().subject));
        const { error } = await port.read(specOf({ ...credentials, endpoints }), []);
        assert.match(error, /ca does not vouch for/);
        assert.deepEqual(shown, []);
      });
    }
  }

  it("says how to turn the gateway on, and follows no redirect", async () => {
    const off = await listen(
      createServer((_, reply) => reply.writeHead(404).end("404 page not found")),
      "http",
    );
    const moved = await listen(
      createServer((_, reply) => reply.writeHead(307, { location: off }).end()),
      "http",
    );
    const { error } = await port.read(specOf({ endpoints: [off, moved] }), []);
    assert.match(error, /enable-grpc-gateway.*HTTP 307/);
  });

  /** Serves a cluster of one member, and hands each request for `path` to `fail` until that returns false. */
  async function flakyMember(path, fail) {
    const server = createServer((request, reply) => {
      if (request.url === `/v3/${path}` && fail(request)) return;
      const header = { cluster_id: "1", member_id: "2" };
      reply.end(JSON.stringify({ header, leader: "2", members: [{ ID: "2", name: "only" }] }));
    });
    return specOf({ endpoints: [await listen(server, "http")] });
  }

  const LAPSES = { "gets no answer in time": () => undefined, "is cut off": ({ socket }) => socket.destroy() };
  for (const path of ["maintenance/status", "cluster/member/list"]) {
    for (const [what, lapse] of Object.entries(LAPSES)) {
      it(`reads the members although its first call to ${path} ${what}`, async () => {
        let calls = 0;
        const spec = await flakyMember(path, (request) => {
          if (++calls === 1) lapse(request);
          return calls === 1;
        });
        const { members, error } = await port.read(spec, []);
        assert.equal(error, undefined);
        assert.deepEqual(
          members.map(({ name }) => name),
          ["only"],
        );
      });
    }
  }

  it("gives up after three tries in which no member answers", async () => {
    let calls = 0;
    const spec = await flakyMember("maintenance/status", ({ socket }) => {
      calls++;
      return socket.destroy();
    });
    assert.match((await port.read(spec, [])).error, /does not answer/);
    assert.equal(calls, 3);
  });

  it("keeps all 64 bits of an id, and takes no http URL from a member under TLS", () => {
    const urls = { peerURLs: ["https://[fd00::5]:2380"], clientURLs: ["http://[fd00::5]:2379"] };
    const { id, hosts, unhealthyReason } = resolveMember(
      { ID: "18446744073709551613", name: "a", ...urls },
      [],
      "https:",
    );
    assert.deepEqual(
      [id, hosts, unhealthyReason],
      ["fffffffffffffffd", ["fd00::5"], "advertises no https:// client URL"],
    );
  });
});
