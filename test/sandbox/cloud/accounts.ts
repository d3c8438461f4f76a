import { stringify } from "yaml";

/** The accounts are fixed so that Keystone's database can be built once. They work only in a sandbox. */
export const ACCOUNTS = {
  region: "RegionOne",
  admin: { username: "admin", password: "sandbox-admin-password", projectName: "admin" },
  member: {
    username: "operator",
    password: "sandbox-operator-password",
    projectName: "shop",
    projectId: "5a4db0c5a4db0c5a4db0c5a4db0c0001",
    /** An empty project, of which the same user is a member. Only Keystone and Magnum tell the two apart. */
    otherProjectName: "lab",
  },
  applicationCredential: { id: "5a4db0c5a4db0c5a4db0c5a4db0c0002", secret: "sandbox-credential-secret" },
} as const;

/** The entries in the sandbox's clouds.yaml. Both log in as the same member of one project. */
export const CLOUD_NAMES = { password: "sandbox", applicationCredential: "sandbox-credential" } as const;

export function cloudsYaml(authUrl: string): string {
  const { member, applicationCredential, region } = ACCOUNTS;
  const common = { region_name: region, interface: "public", identity_api_version: 3 };
  return stringify({
    clouds: {
      [CLOUD_NAMES.password]: {
        auth: {
          auth_url: authUrl,
          username: member.username,
          password: member.password,
          project_name: member.projectName,
          user_domain_name: "Default",
          project_domain_name: "Default",
        },
        ...common,
      },
      [CLOUD_NAMES.applicationCredential]: {
        auth_type: "v3applicationcredential",
        auth: {
          auth_url: authUrl,
          application_credential_id: applicationCredential.id,
          application_credential_secret: applicationCredential.secret,
        },
        ...common,
      },
    },
  });
}
