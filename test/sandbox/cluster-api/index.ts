/** A management cluster of its own, with Cluster API's real manager, whose Machines are the sandbox's servers. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Api, Node } from "../cluster/index.ts";
import { selfSigned } from "../cluster/certificate.ts";
import { type ControlPlane, startControlPlane } from "../cluster/control-plane.ts";
import { type User, writeKubeconfig } from "../cluster/credentials.ts";
import { type Daemon, freePort, startDaemon } from "../daemon.ts";
import type { Sandbox, ScenarioOptions } from "../index.ts";
import { until } from "../until.ts";
import { type ApiVersion, coreDefinitions, providerDefinitions, releaseFolder } from "./definitions.ts";
import { CLUSTER, createCluster, createDeployment, type DeploymentOptions } from "./manifests.ts";
import { Objects, type Resource } from "./objects.ts";
import { Provider } from "./provider.ts";

export type { ApiVersion };

export interface ClusterApiScenarioOptions extends Pick<ScenarioOptions, "workloads" | "timing"> {
  readonly deployments: readonly DeploymentOptions[];
}

export interface ClusterApiScenario {
  /** `namespace/name`. */
  readonly cluster: string;
  /** The image named "old", which every server runs. */
  readonly imageId: string;
  readonly objects: Objects;
  readonly provider: Provider;
}

async function startManager(dir: string, version: ApiVersion, plane: ControlPlane): Promise<Daemon> {
  const [webhookPort, healthPort] = await Promise.all([freePort(), freePort()]);
  const { cert, key } = selfSigned("localhost");
  writeFileSync(join(dir, "tls.crt"), cert);
  writeFileSync(join(dir, "tls.key"), key);
  const definitions = coreDefinitions(version, `https://127.0.0.1:${webhookPort}`, cert);
  await Promise.all([...definitions, ...providerDefinitions(version)].map((each) => plane.api.create(each)));
  await until("the definitions to be established", async () =>
    (await plane.api.list("CustomResourceDefinition")).every((definition) =>
      (definition as Resource).status?.conditions?.some(
        (each) => each.type === "Established" && each.status === "True",
      ),
    ),
  );
  const flags = [
    `--kubeconfig=${writeKubeconfig(dir, "admin", plane.endpointOf("admin"))}`,
    `--webhook-port=${webhookPort}`,
    `--webhook-cert-dir=${dir}`,
    `--health-addr=127.0.0.1:${healthPort}`,
    "--diagnostics-address=0",
  ];
  const options = { logFile: join(dir, "manager.log"), env: { GOGC: "400" } };
  const manager = startDaemon(join(releaseFolder(version), "manager"), flags, options);
  const isReady = () =>
    fetch(`http://127.0.0.1:${healthPort}/readyz`).then(
      ({ ok }) => ok,
      () => false,
    );
  await until("Cluster API's manager", () => Promise.race([manager.crashed, isReady()]));
  return manager;
}

export class ManagementCluster {
  /** A temporary folder with the logs, removed on stop. */
  readonly dir: string;
  readonly version: ApiVersion;
  readonly #plane: ControlPlane;
  readonly #manager: Daemon;
  #scenario: ClusterApiScenario | undefined;
  #scenarios = 0;

  constructor(dir: string, version: ApiVersion, plane: ControlPlane, manager: Daemon) {
    this.dir = dir;
    this.version = version;
    this.#plane = plane;
    this.#manager = manager;
  }

  get api(): Api {
    return this.#plane.api;
  }

  /** The user `admin` may do anything. `operator` and the guests have no rights until a test binds a role to them. */
  kubeconfigOf(user: User): string {
    return writeKubeconfig(this.dir, user, this.#plane.endpointOf(user));
  }

  endpointOf(user: User): ReturnType<ControlPlane["endpointOf"]> {
    return this.#plane.endpointOf(user);
  }

  /** Resets the sandbox, and makes it a cluster named "prod" in a new namespace. */
  async scenario(
    sandbox: Sandbox,
    { deployments, ...options }: ClusterApiScenarioOptions,
  ): Promise<ClusterApiScenario> {
    await this.leave();
    const namespace = `team-${++this.#scenarios}`;
    const objects = new Objects(this.api, this.version, namespace);
    await this.api.create({ kind: "Namespace", metadata: { name: namespace } });
    return sandbox.scenarioOf(options, async (imageId) => {
      const provider = new Provider(objects, sandbox.servers, sandbox.cloud.compute.inventory);
      this.#scenario = { cluster: `${namespace}/${CLUSTER}`, imageId, objects, provider };
      await createCluster(objects, sandbox.cluster, imageId);
      for (const each of deployments)
        await createDeployment(objects, each, { imageId, version: sandbox.cluster.version });
      const count = deployments.reduce((sum, { size }) => sum + size, 1);
      const isRunning = ({ status }: Resource) => status?.phase === "Running";
      await until(
        "the Machines to run",
        async () => (await objects.list("Machine")).filter(isRunning).length === count,
      );
      const isInitialized = ({ spec }: Node) =>
        !spec?.taints?.some(({ key }) => key.startsWith("node.cluster.x-k8s.io/"));
      await until("their Nodes", async () => (await sandbox.cluster.api.list("Node")).every(isInitialized));
      return this.#scenario;
    });
  }

  /** Lets go of the sandbox. The last scenario's objects stay, paused, since deleting them takes long. */
  async leave(): Promise<void> {
    if (!this.#scenario) return;
    const { objects, provider } = this.#scenario;
    this.#scenario = undefined;
    await provider.stop();
    await objects.patch("Cluster", CLUSTER, { spec: { paused: true } });
  }

  async stop(): Promise<void> {
    await this.#scenario?.provider.stop();
    await this.#manager.stop();
    await this.#plane.stop();
    rmSync(this.dir, { recursive: true, force: true });
  }
}

export async function startManagementCluster(version: ApiVersion): Promise<ManagementCluster> {
  const dir = mkdtempSync(join(tmpdir(), "management-"));
  const plane = await startControlPlane(dir, []);
  try {
    return new ManagementCluster(dir, version, plane, await startManager(dir, version, plane));
  } catch (error) {
    await plane.stop();
    throw new Error(`The management cluster did not start; its logs are in ${dir}. ${String(error)}`, { cause: error });
  }
}
