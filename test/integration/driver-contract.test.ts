/** The driver contract against the sandbox's cloud. Each driver is opened through its plugin, as the service does it. */
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parsePool } from "../../src/config/schema/pool.ts";
import { drivers } from "../../src/drivers/index.ts";
import { Connections } from "../../src/service/connection/connections.ts";
import { adapters } from "../../src/service/index.ts";
import { startCloud } from "../sandbox/cloud/index.ts";
import { Servers } from "../sandbox/servers.ts";
import { until } from "../sandbox/until.ts";
import { CONTRACT_POOL, itKeepsTheDriverContract } from "../support/driver-contract.ts";
import { node } from "../support/objects.ts";

describe("the driver contract", () => {
  const servers = new Servers();
  const nodes = new Map();
  let dir, cloud, connections, image;

  servers.on("booted", ({ id, name, nodeLabels }) => {
    nodes.set(name, node(name, { serverId: id, labels: nodeLabels }));
  });

  async function open(config) {
    const spec = parsePool(CONTRACT_POOL, { image, flavor: "m1.large", size: 2, ...config });
    const { name } = drivers.ofConfig(spec);
    const session = await connections.driver(name);
    const driver = await session.openCluster(await session.requireCluster("prod", []));
    driver.registerPools?.([{ driver: name, name: CONTRACT_POOL, specs: [spec] }]);
    const { template } = await session.resolveTemplate({ spec, journal: undefined });
    return { name, driver, template, nodes: () => [...nodes.values()], until: (holds) => until("the cloud", holds) };
  }

  before(async () => {
    dir = await mkdtemp(join(tmpdir(), "driver-contract-"));
    cloud = await startCloud({ dir, servers });
  });

  beforeEach(async () => {
    await cloud.reset();
    nodes.clear();
    Object.assign(servers.timing, { bootMs: 20, removeMs: 20 });
    image = cloud.addImage({ name: "ubuntu" });
    const connectionConfig = { access: { cluster: "prod" }, env: { HOME: dir, ...cloud.env }, cwd: dir };
    connections = new Connections(adapters, connectionConfig, new AbortController().signal);
  });

  afterEach(() => connections.close());

  after(async () => {
    await cloud?.stop();
    servers.clear();
    await rm(dir, { recursive: true, force: true });
  });

  for (const backend of ["heat", "vexxhost", "helm"]) {
    describe(`Magnum with its ${backend} driver`, () => {
      itKeepsTheDriverContract(async () => {
        const groups = [{ name: "default-worker", size: 1 }];
        await cloud.createCluster({ name: "prod", driver: backend, imageId: image, groups });
        return open({});
      });
    });
  }

  describe("Nova", () => {
    itKeepsTheDriverContract(() => open({ nova: { networks: ["private"] } }));
  });
});
