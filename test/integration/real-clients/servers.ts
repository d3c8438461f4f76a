/** Loopback servers that answer with who called them and how, so that two clients can be compared by their replies. */
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { json, text } from "node:stream/consumers";
import { createAuthority } from "../../sandbox/cluster/certificate.ts";
import { startProxy } from "../../support/proxies.ts";

const nameOf = (thing) => thing && (thing.id ? `#${thing.id}` : `${thing.name}@${nameOf(thing.domain) ?? ""}`);

/** A token here is an account of the requests that led to it. */
const encode = (account: string) => Buffer.from(account).toString("base64url");
const decode = (token = "") => Buffer.from(token.replace(/^\w+ /, ""), "base64url").toString();

/** Answers for an identity provider, and for Keystone's own OAuth 2.0 endpoint. */
async function tokensFor(request, origin: string) {
  const { authorization, "content-type": type } = request.headers;
  const form = new URLSearchParams(await text(request));
  form.sort();
  const account = [origin + request.url, type, authorization, form].join(" ");
  return { access_token: encode(`access ${account}`), id_token: encode(`id ${account}`), expires_in: 3600 };
}

/** As Keystone reads a login: an id outranks a name. */
function describeLogin({ identity: { password, application_credential: credential, token }, scope }) {
  if (token) return `${decode(token.id)} ${nameOf(scope?.project)}`;
  if (!password && !credential) return "another method";
  const who = password
    ? [nameOf(password.user), password.user.password]
    : [nameOf(credential), credential.id ? "" : nameOf(credential.user), credential.secret];
  return [...who, nameOf(scope?.project)].filter(Boolean).join(" ");
}

/** The token's project id tells of the login, and each endpoint's path of its region and interface. */
function tokenFor(login: string, origin: string) {
  const endpoints = ["one", "two"].flatMap((region) =>
    ["public", "internal"].map((side) => ({
      region,
      region_id: region,
      interface: side,
      url: `${origin}/${region}/${side}/v2.1`,
    })),
  );
  return {
    ...{ methods: ["password"], issued_at: "2026-01-01T00:00:00Z", expires_at: "2049-01-01T00:00:00Z" },
    ...{ user: { id: "u" }, project: { id: login }, catalog: [{ type: "compute", endpoints }] },
  };
}

async function answer(request, response) {
  const { url, headers, socket } = request;
  const path = url.replace(/\?.*/, "");
  const origin = `${socket.encrypted ? "https" : "http"}://${headers.host}`;
  const certificate = socket.getPeerCertificate?.().subject?.CN;
  const send = (status, body, token = "t") =>
    response
      .writeHead(status, { "content-type": "application/json", "x-subject-token": token })
      .end(JSON.stringify(body));
  if (path.endsWith("/openid-configuration")) {
    const grants = path.includes("/browsers/") ? ["authorization_code"] : ["password", "client_credentials"];
    return send(200, { token_endpoint: `${origin}/idp/discovered/token?tenant=a`, grant_types_supported: grants });
  }
  if (path.endsWith("/token")) return send(200, await tokensFor(request, origin));
  if (path.includes("/OS-FEDERATION/")) {
    const account = [request.method, origin + path, await text(request), decode(headers.authorization)].join(" ");
    return send(201, { token: { ...tokenFor("", origin), project: undefined, catalog: undefined } }, encode(account));
  }
  if (request.method === "POST") {
    const login = [origin + path, describeLogin((await json(request)).auth), certificate].filter(Boolean).join(" ");
    return send(201, { token: tokenFor(login, origin) });
  }
  if (path.endsWith("/whoami")) {
    const { authorization, "impersonate-user": as, "impersonate-group": groups } = headers;
    return send(200, { url: origin + path, name: socket.servername, certificate, authorization, as, groups });
  }
  const version = {
    id: "v3.14",
    status: "stable",
    links: [{ rel: "self", href: `${origin}${path.replace(/(\/v3)?\/*$/, "")}/v3/` }],
  };
  return send(200, /\/v3\/?$/.test(path) ? { version } : { versions: { values: [version] } });
}

/** Only the proxies know these. */
export const PRIVATE_HOST = "private.test";

export async function startServers() {
  const authority = createAuthority("private-ca");
  const identity = authority.issue("server", ["127.0.0.1", PRIVATE_HOST]);
  const tls = { ...identity, ca: authority.cert, requestCert: true, rejectUnauthorized: false };
  const servers = [createServer(answer), createTlsServer(tls, answer)];
  await Promise.all(servers.map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
  const [plainPort, tlsPort] = servers.map((server) => server.address().port);
  const proxies = [await startProxy("http", tlsPort), await startProxy("socks5", tlsPort), await startProxy("http", 0)];
  return {
    http: `http://127.0.0.1:${plainPort}`,
    https: `https://127.0.0.1:${tlsPort}`,
    hidden: `https://${PRIVATE_HOST}:${tlsPort}`,
    proxy: proxies[0].url,
    socks: proxies[1].url,
    deadEnd: proxies[2].url,
    ca: authority.cert,
    otherCa: createAuthority("other-ca").cert,
    client: authority.issue("ann"),
    stop() {
      for (const proxy of proxies) proxy.stop();
      for (const server of servers) server.close().closeAllConnections();
    },
  };
}
