/** The OS_* variables, and what they mean beside an entry of clouds.yaml. */
import type { Env } from "../../../lib/env.ts";
import { cloudConfigError, type SettingsTree } from "./clouds-yaml.ts";

export type OsVariables = Readonly<Record<string, string>>;

/**
 * Returns the variables under their clouds.yaml keys. It strips the carriage return that an openrc file with Windows
 * line ends leaves on each value.
 */
export function osVariablesOf(env: Env): OsVariables {
  const named = Object.entries(env).filter(([name]) => name.startsWith("OS_"));
  const values = named.map(([name, value = ""]) => [name.slice(3).toLowerCase(), value.replace(/\r$/, "")] as const);
  return Object.fromEntries(values.filter(([, value]) => value !== ""));
}

export const osVariableName = (key: string): string => `OS_${key.toUpperCase()}`;

/**
 * The keys of a group are alternatives for one setting. If an entry has any of them, none is taken from the variables.
 */
const COMMON_KEY_GROUPS = [
  ["username", "user_name", "user_id", "application_credential_id", "application_credential_name"],
  ["user_domain_id", "user_domain_name", "domain_id", "domain_name"],
  ["project_domain_id", "project_domain_name", "domain_id", "domain_name"],
  ["project_id", "project_name", "tenant_id", "tenant_name"],
  ["cacert", "verify"],
  ["cert", "key"],
  ["interface", "endpoint_type"],
];
const OIDC_KEY_GROUPS = [
  ["identity_provider"],
  ["protocol"],
  ["client_id"],
  ["discovery_endpoint", "access_token_endpoint"],
  ["openid_scope", "scope"],
  ["access_token_type"],
  ["idp_otp_key"],
];

function keyGroupsOf(entry: SettingsTree): Record<"secrets" | "others", readonly string[][]> {
  const type = entry.auth_type ?? entry.auth_plugin;
  if (type === "v3oidcpassword" || type === "v3oidcclientcredentials") {
    const secrets = type === "v3oidcpassword" ? [["client_secret"], ["password"]] : [["client_secret"]];
    return { secrets, others: [...COMMON_KEY_GROUPS, ...OIDC_KEY_GROUPS] };
  }
  if (type === "v3oauth2clientcredential")
    return {
      secrets: [["oauth2_client_secret"]],
      others: [...COMMON_KEY_GROUPS, ["oauth2_endpoint"], ["oauth2_client_id"]],
    };
  return { secrets: [["password", "application_credential_secret"]], others: COMMON_KEY_GROUPS };
}

/**
 * Returns the settings that the variables add to an entry. A secret is always taken, because the clouds.yaml that
 * Horizon hands out has no password. Other settings are taken only if OS_CLOUD chose the entry, since the environment
 * may otherwise be set up for another cloud.
 */
export function envDefaultsFor(entry: SettingsTree, variables: OsVariables, chosenByEnvironment: boolean): OsVariables {
  const { secrets, others } = keyGroupsOf(entry);
  const lacking = [...secrets, ...(chosenByEnvironment ? others : [])].filter(
    (keys) => !keys.some((key) => key in entry),
  );
  const isCredential = "application_credential_id" in entry || "application_credential_name" in entry;
  // An application credential that is left in the environment must not turn a password login into a login to another
  // project.
  const isWanted = (key: string): boolean =>
    lacking.flat().includes(key) && key !== "verify" && (isCredential || !key.startsWith("application_credential"));
  return Object.fromEntries(Object.entries(variables).filter(([key]) => isWanted(key)));
}

const keystoneOf = (url: unknown): string => String(url).replace(/(\/v[23](\.\d+)?)?\/*$/, "");

function conflictingKeys(entry: SettingsTree, variables: OsVariables): string[] {
  const valueOf = (tree: SettingsTree, key: string): unknown => tree[key] ?? tree[key.replace("project", "tenant")];
  const agrees = (key: string): boolean => valueOf(entry, key) === valueOf(variables, key);
  const differs = (key: string): boolean => valueOf(variables, key) !== undefined && !agrees(key);
  /** An id outranks a name, but the two cannot be compared. Where the names agree, the id is taken to agree too. */
  const differing = (id: string, name: string): string[] => {
    if (valueOf(entry, id) !== undefined) return [id].filter(differs);
    if (valueOf(entry, name) === undefined) return [];
    return [valueOf(variables, name) === undefined ? id : name].filter(differs);
  };
  const { auth_url: url } = variables;
  const domain = { ...entry, project_domain_name: entry.project_domain_name ?? entry.domain_name };
  const isOtherDomain = (key: string): boolean => {
    const [own, other] = [(domain as SettingsTree)[key], variables[key]];
    return typeof own === "string" && other !== undefined && own.toLowerCase() !== other.toLowerCase();
  };
  return [
    ...(url !== undefined && keystoneOf(url) !== keystoneOf(entry.auth_url) ? ["auth_url"] : []),
    ...(entry.region_name === undefined ? [] : ["region_name"].filter(differs)),
    ...differing("project_id", "project_name").map((key) =>
      key in variables ? key : key.replace("project", "tenant"),
    ),
    ...(valueOf(entry, "project_id") === undefined
      ? ["project_domain_id", "project_domain_name"].filter(isOtherDomain)
      : []),
  ];
}

/** The `openstack` command lets variables override an entry, and its SDK does not, so neither reading is safe. */
export function assertEnvMatchesCloud(entry: SettingsTree, variables: OsVariables, subject: string): void {
  const names = conflictingKeys(entry, variables).map(osVariableName);
  if (names.length === 0) return;
  throw cloudConfigError(
    `${subject} does not agree with ${names.join(" and ")}, so "openstack" may be using another cloud, project or ` +
      "region. Unset one or the other, or set this key to the entry's name.",
  );
}
