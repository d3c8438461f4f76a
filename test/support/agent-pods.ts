/** Runs the real command for each simulated pod of the agent, as a kubelet would: its volume, its token, its probe. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ignoreOutage, ignoring } from "../sandbox/cluster/api.ts";
import type { Manifest, Pod } from "../sandbox/cluster/kinds.ts";
import type { Sandbox } from "../sandbox/index.ts";
import { inheritedVariables } from "../sandbox/pulumi/environment.ts";
import { until } from "../sandbox/until.ts";

const PATIENCE_MS = 240_000;
/** The pod is Ready only once the probe passes, and goes only once the process has. */
const TIES = { "sandbox/never-ready": "true", "sandbox/stop-ms": "600000" };

/** The fields that the agent's manifests always set. */
type AgentPod = Pod & {
  metadata: { annotations: object; namespace: string };
  spec: {
    nodeName: string;
    containers: [
      {
        args: string[];
        env: { name: string; value: string }[];
        workingDir: string;
        readinessProbe: { httpGet: { path: string } };
      },
    ];
  };
};

interface Secret {
  data: Record<string, string>;
}

export interface Container {
  readonly pod: string;
  readonly node: string;
  log: string;
  url?: string;
  child?: ChildProcess;
  exitCode?: number | null;
  isReady?: boolean;
  isStopping?: boolean;
}

/** A kubelet outlasts a restart of the API server. */
async function retrying<Result>(call: () => Promise<Result>): Promise<Result> {
  const attempt = () => call().then((result) => ({ result }), ignoreOutage);
  return (await until("the API server to answer", attempt)).result;
}

export class AgentPods {
  readonly containers: Container[] = [];
  /** Otherwise a container that has ended stays so, for a test to look at. */
  restartsContainers = false;
  readonly #sandbox: Sandbox;
  readonly #apiUrl: string;
  #unsubscribe = (): void => undefined;

  constructor(sandbox: Sandbox, apiUrl = sandbox.cluster.endpointOf("guest-1").url) {
    this.#sandbox = sandbox;
    this.#apiUrl = apiUrl;
  }

  async install(manifests: Manifest[]): Promise<void> {
    const { api, pods } = this.#sandbox.cluster;
    this.#unsubscribe = pods.subscribe((pod, gone) => this.#follow(pod as AgentPod, gone));
    for (const manifest of structuredClone(manifests)) {
      if (manifest.kind === "Deployment")
        Object.assign((manifest.spec as { template: AgentPod }).template.metadata.annotations, TIES);
      await api.apply(manifest);
    }
    await this.untilWhole();
  }

  get running(): Container[] {
    return this.containers.filter(
      ({ isReady, isStopping, exitCode }) => isReady && !isStopping && exitCode === undefined,
    );
  }

  get log(): string {
    return this.containers.map(({ pod, node, log }) => `--- ${pod} on ${node}\n${log}`).join("");
  }

  async untilWhole(): Promise<void> {
    const { pods } = this.#sandbox.cluster;
    const isServing = ({ pod }: Container) =>
      pods.list().some(({ metadata, status }) => metadata.name === pod && status?.containerStatuses?.[0]?.ready);
    await until("two agents to be ready", () => this.running.filter(isServing).length === 2, PATIENCE_MS);
  }

  /** Of each running replica. */
  metrics(): Promise<string[]> {
    return Promise.all(this.running.map(async ({ url }) => (await fetch(`${url}/metrics`)).text()));
  }

  stop(): void {
    this.#unsubscribe();
    this.restartsContainers = false;
    for (const container of this.containers) container.child?.kill("SIGKILL");
  }

  #follow(pod: AgentPod, gone: boolean): void {
    if (pod.spec.serviceAccountName !== "node-rollout-agent") return;
    const known = this.containers.find((container) => container.pod === pod.metadata.name);
    if (known && (gone || pod.metadata.deletionTimestamp) && !known.isStopping) {
      known.isStopping = true;
      known.child?.kill("SIGTERM");
    }
    if (known || gone || pod.status?.phase !== "Running") return;
    const container = { pod: pod.metadata.name, node: pod.spec.nodeName, log: "" };
    this.containers.push(container);
    this.#run(pod, container).catch((error) => (container.log += `The stand-in kubelet failed: ${error}\n`));
  }

  async #mount({ metadata: { name, namespace, uid }, spec }: AgentPod): Promise<string> {
    const { cluster, dir } = this.#sandbox;
    const root = join(dir, "pods", name);
    for (const folder of ["etc/node-rollout", "tmp", "account"]) mkdirSync(join(root, folder), { recursive: true });
    const { sources = [], defaultMode: mode } = spec.volumes?.find(({ projected }) => projected)?.projected ?? {};
    for (const { secret } of sources) {
      const { data } = (await cluster.api.get("Secret", { namespace, name: secret?.name ?? "" })) as unknown as Secret;
      for (const [file, text] of Object.entries(data)) {
        writeFileSync(join(root, "etc/node-rollout", file), Buffer.from(text, "base64"), { mode });
      }
    }
    const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${spec.serviceAccountName}/token`;
    const boundObjectRef = { apiVersion: "v1", kind: "Pod", name, uid };
    const { status } = await cluster.api.request<{ status: { token: string } }>("POST", path, {
      spec: { boundObjectRef },
    });
    writeFileSync(join(root, "account/token"), status.token);
    writeFileSync(join(root, "account/ca.crt"), cluster.endpointOf("guest-1").ca);
    return root;
  }

  async #run(pod: AgentPod, container: Container): Promise<void> {
    const { cluster } = this.#sandbox;
    const root = await retrying(() => this.#mount(pod));
    const [{ args, env, workingDir, readinessProbe }] = pod.spec.containers;
    const inRoot = (text: string) => (text.startsWith("/") ? join(root, text) : text);
    const { hostname, port } = new URL(this.#apiUrl);
    const variables = {
      ...inheritedVariables(),
      ...Object.fromEntries(env.map(({ name, value }) => [name, inRoot(value)])),
      ...{ KUBECONFIG: undefined, HOME: root, KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port },
    };
    // Of two --listen, the last counts.
    const local = ["--listen", "127.0.0.1:0", "--interval", "300ms", "--service-account-dir", join(root, "account")];
    if (!container.isStopping) {
      const child = spawn("node-rollout", [...args.map(inRoot), ...local], { cwd: inRoot(workingDir), env: variables });
      container.child = child;
      for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (container.log += text));
      const exit = once(child, "close").then(([code]) => (container.exitCode = code));
      await this.#probe(container, readinessProbe.httpGet.path);
      const healed = { metadata: { annotations: { "sandbox/never-ready": null } } };
      if (container.isReady) await retrying(() => cluster.api.patch("Pod", pod.metadata, healed).catch(ignoring(404)));
      await exit;
    }
    if (container.isStopping) await retrying(() => cluster.api.delete("Pod", pod.metadata, { gracePeriodSeconds: 0 }));
    else if (this.restartsContainers) await this.#run(pod, Object.assign(container, { exitCode: undefined }));
  }

  async #probe(container: Container, path: string): Promise<void> {
    const passes = async () => {
      container.url = [...container.log.matchAll(/metrics at (\S+)\.$/gm)].at(-1)?.[1];
      container.isReady = !!container.url && (await fetch(container.url + path).catch(() => undefined))?.ok;
      return container.isReady === true || container.exitCode !== undefined;
    };
    await until(`pod ${container.pod} to pass its probe`, passes, PATIENCE_MS);
  }
}
