import { once } from "node:events";
import { createServer, type Server } from "node:https";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { until } from "../until.ts";
import { type Api, ignoring } from "./api.ts";
import { selfSigned } from "./certificate.ts";
import type { Egress } from "./egress.ts";
import { isServing, type Pod } from "./kinds.ts";

export interface AdmissionRequest {
  readonly uid: string;
  readonly name?: string;
  readonly namespace?: string;
  readonly operation: string;
  readonly resource: { readonly resource: string };
  readonly subResource?: string;
  readonly dryRun?: boolean;
  readonly userInfo: { readonly username?: string };
  readonly object?: unknown;
}

export interface Denial {
  readonly code?: number;
  readonly message: string;
}

export interface WebhookOptions {
  /** @defaultValue `["pods/eviction"]` */
  readonly resources?: readonly string[];
  /** @defaultValue `["CREATE"]` */
  readonly operations?: readonly string[];
  /** @defaultValue `"Fail"` */
  readonly failurePolicy?: "Fail" | "Ignore";
  /** Limits it to one namespace. */
  readonly namespace?: string;
  /** A CEL expression that a request must meet to reach it. */
  readonly matchCondition?: string;
  /** Puts it behind a Service for this workload, so that it answers only while one of those pods is ready. */
  readonly servedBy?: { readonly app: string; readonly namespace: string };
  /** Returns a denial, or nothing to allow the request. */
  handle(request: AdmissionRequest): Denial | undefined | Promise<Denial | undefined>;
}

export interface Webhook {
  /** The requests that reached the handler. */
  readonly requests: readonly AdmissionRequest[];
  remove(): Promise<void>;
}

/** Validating admission webhooks that the real API server calls on loopback. */
export class Webhooks {
  readonly #api: Api;
  readonly #egress: Egress;
  readonly #servers = new Set<Server>();

  constructor(api: Api, egress: Egress) {
    this.#api = api;
    this.#egress = egress;
  }

  /** Resolves once the API server consults the webhook. */
  async add(name: string, options: WebhookOptions): Promise<Webhook> {
    const api = this.#api;
    const { servedBy, namespace, matchCondition } = options;
    const tls = selfSigned(servedBy ? `${servedBy.app}.${servedBy.namespace}.svc` : "localhost");
    const probe = `probe-${name}`;
    const requests: AdmissionRequest[] = [];
    const server = await this.#serve(tls, async (request) => {
      if (request.name === probe) return { code: 418, message: "The webhook is in force." };
      requests.push(request);
      return options.handle(request);
    });
    const { resources = ["pods/eviction"], operations = ["CREATE"], failurePolicy = "Fail" } = options;
    const { port } = server.address() as AddressInfo;
    const direct = { url: `https://127.0.0.1:${port}/`, caBundle: btoa(tls.cert) };
    const clientConfig = servedBy ? { service: await this.#expose(servedBy, port), caBundle: direct.caBundle } : direct;
    const shared = {
      admissionReviewVersions: ["v1"],
      sideEffects: "NoneOnDryRun",
    };
    const rule = { apiGroups: ["*"], apiVersions: ["*"], operations, resources };
    const namespaceSelector = { matchLabels: { "kubernetes.io/metadata.name": namespace } };
    await api.apply({
      kind: "ValidatingWebhookConfiguration",
      metadata: { name },
      webhooks: [
        {
          ...shared,
          name: `${name}.sandbox.test`,
          clientConfig,
          failurePolicy,
          namespaceSelector,
          rules: [rule],
          matchConditions: matchCondition && [{ name: "condition", expression: matchCondition }],
        },
        {
          ...shared,
          name: `${probe}.sandbox.test`,
          clientConfig: direct,
          objectSelector: { matchLabels: { "sandbox/probe": name } },
          rules: [{ ...rule, operations: ["CREATE"], resources: ["configmaps"] }],
        },
      ],
    });

    // The API server learns of a configuration through a watch, so a dry run asks whether it has.
    const metadata = { name: probe, labels: { "sandbox/probe": name } };
    const isInForce = async (): Promise<boolean> =>
      !(await api
        .request("POST", "/api/v1/namespaces/default/configmaps?dryRun=All", { metadata })
        .catch(ignoring(418)));
    await until(`webhook ${name} to be in force`, isInForce);
    return {
      requests,
      remove: async () => {
        await api.delete("ValidatingWebhookConfiguration", { name });
        await until(`webhook ${name} to be lifted`, async () => !(await isInForce()));
        this.#close(server);
      },
    };
  }

  clear(): void {
    for (const server of this.#servers) this.#close(server);
    this.#egress.routes.clear();
  }

  async #expose({ app, namespace }: { app: string; namespace: string }, port: number): Promise<object> {
    const metadata = { name: app, namespace };
    const spec = { selector: { app }, ports: [{ port: 443 }] };
    const service = await this.#api.apply({ kind: "Service", metadata, spec });
    const pods = await this.#api.watch("Pod");
    const backs = (pod: Pod): boolean =>
      pod.metadata.namespace === namespace && pod.metadata.labels?.app === app && isServing(pod);
    this.#egress.routes.set(`${service.spec?.clusterIP ?? ""}:443`, () => (pods.list().some(backs) ? port : undefined));
    return metadata;
  }

  async #serve(
    tls: { cert: string; key: string },
    decide: (request: AdmissionRequest) => Promise<Denial | undefined>,
  ): Promise<Server> {
    const server = createServer(tls, (incoming, response) => {
      const answer = async (): Promise<void> => {
        const { request } = (await json(incoming)) as { request: AdmissionRequest };
        const status = await decide(request);
        const verdict = { uid: request.uid, allowed: !status, status };
        // A kept connection would go on answering after the Service has lost its pods.
        response.writeHead(200, { "content-type": "application/json", connection: "close" });
        response.end(JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response: verdict }));
      };
      answer().catch((error: unknown) => response.writeHead(500).end(String(error)));
    });
    this.#servers.add(server);
    await once(server.listen(0, "127.0.0.1"), "listening");
    return server;
  }

  #close(server: Server): void {
    this.#servers.delete(server);
    server.close().closeAllConnections();
  }
}
