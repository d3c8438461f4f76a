/** The configuration file of each OpenStack service. Policies and quotas keep their defaults. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ACCOUNTS } from "../../../sandbox/cloud/accounts.ts";
import { selfSigned } from "../../../sandbox/cluster/certificate.ts";
import { GATEWAY } from "../addresses.ts";
import { PYTHON_ENVIRONMENT } from "../paths.ts";

export const KEYSTONE_PORT = 5000;
export const AUTH_URL = `http://${GATEWAY}:${KEYSTONE_PORT}/v3`;

export const SERVICES = {
  placement: { type: "placement", port: 8778, path: "" },
  glance: { type: "image", port: 9292, path: "" },
  neutron: { type: "network", port: 9696, path: "" },
  nova: { type: "compute", port: 8774, path: "/v2.1" },
  cinder: { type: "block-storage", port: 8776, path: "/v3" },
  octavia: { type: "load-balancer", port: 9876, path: "" },
} as const;

export type ServiceName = keyof typeof SERVICES;
export const SERVICE_NAMES = Object.keys(SERVICES) as ServiceName[];

export const urlOf = (name: ServiceName): string => `http://${GATEWAY}:${SERVICES[name].port}${SERVICES[name].path}`;
export const databaseUrlOf = (name: string): string => `mysql+pymysql://root@127.0.0.1/${name}`;

type Section = Record<string, string | number | boolean>;
type Sections = Record<string, Section>;

const SERVICE_LOGIN: Section = {
  auth_type: "password",
  auth_url: AUTH_URL,
  username: ACCOUNTS.admin.username,
  password: ACCOUNTS.admin.password,
  project_name: ACCOUNTS.admin.projectName,
  user_domain_id: "default",
  project_domain_id: "default",
  region_name: ACCOUNTS.region,
};

const shipped = (file: string): string => join(PYTHON_ENVIRONMENT, "etc", file);

const common = (name: ServiceName, dir: string): Sections => ({
  DEFAULT: { use_stderr: true, host: "host", my_ip: "127.0.0.1", transport_url: "fake:/", state_path: dir },
  database: { connection: databaseUrlOf(name) },
  oslo_concurrency: { lock_path: join(dir, "locks") },
  keystone_authtoken: {
    ...SERVICE_LOGIN,
    www_authenticate_uri: AUTH_URL,
    service_token_roles: "admin",
    service_token_roles_required: true,
  },
});

const particular = (dir: string): Record<ServiceName, Sections> => ({
  placement: { placement_database: { connection: databaseUrlOf("placement") } },
  glance: {
    DEFAULT: { enabled_backends: "file:file", image_cache_dir: join(dir, "image-cache") },
    glance_store: { default_backend: "file" },
    file: { filesystem_store_datadir: join(dir, "images") },
    os_glance_staging_store: { filesystem_store_datadir: join(dir, "image-staging") },
    os_glance_tasks_store: { filesystem_store_datadir: join(dir, "image-tasks") },
    paste_deploy: { flavor: "keystone", config_file: shipped("glance/glance-api-paste.ini") },
  },
  neutron: {
    DEFAULT: {
      core_plugin: "ml2",
      service_plugins: "router",
      api_paste_config: shipped("neutron/api-paste.ini"),
      rpc_workers: 0,
      dhcp_agent_notification: false,
      router_auto_schedule: false,
    },
    ml2: {
      type_drivers: "local",
      project_network_types: "local",
      mechanism_drivers: "agentless",
      extension_drivers: "port_security",
    },
    nova: SERVICE_LOGIN,
    placement: SERVICE_LOGIN,
  },
  nova: {
    DEFAULT: {
      compute_driver: "namespaces.NamespaceDriver",
      instances_path: join(dir, "instances"),
      // No agent reports that a port is plugged.
      vif_plugging_timeout: 0,
      vif_plugging_is_fatal: false,
      // libvirt would report a server that has lost power within seconds. This driver has to be asked.
      sync_power_state_interval: 10,
    },
    api_database: { connection: databaseUrlOf("nova_api") },
    wsgi: { api_paste_config: shipped("nova/api-paste.ini") },
    vnc: { enabled: false },
    placement: SERVICE_LOGIN,
    neutron: SERVICE_LOGIN,
    cinder: { ...SERVICE_LOGIN, catalog_info: "block-storage::publicURL" },
    service_user: { ...SERVICE_LOGIN, send_service_user_token: true },
  },
  cinder: {
    DEFAULT: {
      api_paste_config: shipped("cinder/api-paste.ini"),
      resource_query_filters_file: shipped("cinder/resource_filters.json"),
      rootwrap_config: shipped("cinder/rootwrap.conf"),
      enabled_backends: "folders",
      glance_catalog_info: "image:image:publicURL",
      scheduler_driver_init_wait_time: 1,
    },
    folders: { volume_driver: "cinder_driver.FolderDriver" },
    nova: SERVICE_LOGIN,
  },
  octavia: {
    // With these drivers Octavia's API and its worker are real, but a load balancer carries no traffic.
    controller_worker: {
      amphora_driver: "amphora_noop_driver",
      compute_driver: "compute_noop_driver",
      network_driver: "network_noop_driver",
      image_driver: "image_noop_driver",
      amp_active_wait_sec: 1,
      client_ca: join(dir, "octavia.crt"),
    },
    certificates: {
      cert_manager: "local_cert_manager",
      cert_generator: "local_cert_generator",
      ca_certificate: join(dir, "octavia.crt"),
      ca_private_key: join(dir, "octavia.key"),
      server_certs_key_passphrase: "x".repeat(32),
    },
    oslo_messaging: { topic: "octavia_prov" },
    service_auth: SERVICE_LOGIN,
    neutron: SERVICE_LOGIN,
  },
});

/** Writes `<service>.conf` for each service, and the files that those name. */
export function writeSettings(dir: string): void {
  mkdirSync(join(dir, "instances"), { recursive: true });
  const { cert, key } = selfSigned("octavia");
  writeFileSync(join(dir, "octavia.crt"), cert);
  writeFileSync(join(dir, "octavia.key"), key);
  for (const name of SERVICE_NAMES) {
    // oslo.config merges sections of the same name.
    const lines = [common(name, dir), particular(dir)[name]]
      .flatMap((sections) => Object.entries(sections))
      .flatMap(([section, options]) => [`[${section}]`, ...Object.entries(options).map((pair) => pair.join(" = "))]);
    // Glance's API looks for its file under the second name.
    for (const file of [name, `${name}-api`]) writeFileSync(join(dir, `${file}.conf`), `${lines.join("\n")}\n`);
  }
}
