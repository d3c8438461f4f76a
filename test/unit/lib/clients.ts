/** Each of our HTTP clients, as a function that makes one call with a secret in it and rejects with the reason. */
import { EtcdGateway } from "../../../src/clients/etcd/gateway.ts";
import { callApi, runHttpHook } from "../../../src/hooks/http.ts";
import { OutputTail } from "../../../src/hooks/output.ts";
import { loadKubeconfig } from "../../../src/clients/kubernetes/kubeconfig/load.ts";
import { restConfigOf } from "../../../src/clients/kubernetes/kubeconfig/rest-config.ts";
import { Transport as KubernetesTransport } from "../../../src/clients/kubernetes/http/transport.ts";
import { Transport as OpenStackTransport } from "../../../src/clients/openstack/http/transport.ts";
import { CONTEXT } from "../hooks/fixtures.ts";
import { kubeconfigFor } from "../clients/kubernetes/fake-server.ts";
import { z } from "zod";

interface Options {
  readonly ca?: string;
  readonly insecure?: boolean;
  readonly env?: Record<string, string>;
}

async function using(open, call) {
  const stop = new AbortController();
  const client = open(stop.signal);
  try {
    return await call(client, stop.signal);
  } finally {
    stop.abort();
    await client.close?.();
  }
}

const openStack =
  (request) =>
  (url: string, { ca, insecure, env = {} }: Options = {}) =>
    using(
      (signal) => new OpenStackTransport({ tls: { ca, rejectUnauthorized: !insecure }, env, signal, firstRetryMs: 1 }),
      (transport) => transport.send({ service: "Nova", url: new URL(url), repeatable: true, ...request }),
    );

const kubernetes =
  (call) =>
  (server: string, { ca, insecure, env = {} }: Options = {}) => {
    const trust = { "certificate-authority-data": ca && btoa(ca), "insecure-skip-tls-verify": insecure };
    const text = kubeconfigFor({ server, ...trust, "proxy-url": env.https_proxy }, { token: "secret" });
    return using(() => new KubernetesTransport(restConfigOf(loadKubeconfig(text, {}), undefined, {}), {}), call);
  };

const hook =
  (call) =>
  (url: string, { env = {} }: Options = {}) =>
    using(
      (signal) => ({ context: CONTEXT, env, signal, output: new OutputTail() }),
      (attempt) => call({ url, method: "POST", headers: { authorization: "secret" } }, attempt),
    );

const CALL = { method: "GET", path: "/api" };

export const CLIENTS = {
  "a Keystone login": openStack({ method: "POST", body: { password: "secret" } }),
  "an OpenStack call": openStack({ method: "GET", headers: { "x-auth-token": "secret" } }),
  "a Kubernetes call": kubernetes((transport, signal) => transport.send(CALL, signal)),
  "a Kubernetes watch": kubernetes((transport, signal) =>
    Array.fromAsync(transport.lines(CALL, { signal, idleTimeoutMs: 60_000, onOpen: () => undefined })),
  ),
  "an etcd call": (url: string, { ca }: Options = {}) =>
    using(
      (signal) => new EtcdGateway({ ca }, signal),
      (gateway) => gateway.remove(url, "1"),
    ),
  "an HTTP hook": hook(runHttpHook),
  "a monitoring hook": hook((endpoint, attempt) => callApi(endpoint, { method: "POST", reply: z.unknown() }, attempt)),
};
