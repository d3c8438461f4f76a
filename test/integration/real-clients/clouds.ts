/**
 * Ways to name a cloud. Each has its files below the home folder, whose `work` is the working directory.
 * By default both clients must log in alike. With `refused`, ours must give that cause; `alone` is for a form that only ours takes.
 */
import { stringify } from "yaml";

export const cloudCases = (at) => {
  const user = { username: "ann", password: "pw" };
  const auth = { auth_url: `${at.http}/v3`, ...user, project_name: "shop" };
  const tlsAuth = { ...auth, auth_url: `${at.https}/v3` };
  const entry = (rest = {}) => ({ auth, region_name: "one", identity_api_version: 3, ...rest });
  const yaml = (prod) => stringify({ clouds: { prod, other: entry({ auth: { ...auth, project_name: "other" } }) } });
  const marked = (project_name) => yaml(entry({ auth: { ...auth, project_name } }));
  const form = (rest, env = {}, files = {}) => ({ files: { "work/clouds.yaml": yaml(entry(rest)), ...files }, env });
  const login = (more, rest = {}) => form({ auth: { auth_url: auth.auth_url, ...more }, ...rest });
  const variables = (env) => ({
    env: { OS_CLOUD: "", OS_AUTH_URL: auth.auth_url, OS_REGION_NAME: "one", OS_IDENTITY_API_VERSION: "3", ...env },
  });
  const openrc = { OS_USERNAME: "ann", OS_PASSWORD: "pw", OS_PROJECT_NAME: "shop" };
  const credential = { auth_type: "v3applicationcredential" };
  const ca = { "work/ca.pem": at.ca };
  const trusting = { auth: tlsAuth, cacert: "ca.pem" };
  const regions = { region_name: undefined, regions: ["one", { name: "two", values: { interface: "internal" } }] };
  const acme = stringify({
    "public-clouds": {
      acme: { auth: { auth_url: `${at.http}/{region_name}/v3` }, identity_api_version: 3, regions: ["two"] },
    },
  });
  const discovery_endpoint = `${at.http}/idp/.well-known/openid-configuration`;
  const federated = {
    identity_provider: "corp",
    protocol: "openid",
    client_id: "cli",
    discovery_endpoint,
    project_id: "p1",
  };
  const client_secret = "a b+c%:/";
  const oidc = (auth_type, more, rest = {}) => login({ ...federated, ...more }, { auth_type, ...rest });
  const oidcPassword = (more, rest) => oidc("v3oidcpassword", { ...user, client_secret, ...more }, rest);
  const oauth2 = {
    oauth2_endpoint: `${at.http}/v3/OS-OAUTH2/token`,
    oauth2_client_id: "c",
    oauth2_client_secret: "s+",
  };
  const asVariables = (keys) =>
    Object.fromEntries(Object.entries(keys).map(([key, value]) => [`OS_${key.toUpperCase()}`, value]));
  return {
    "the working directory before the home folder": {
      files: { "work/clouds.yml": marked("near"), ".config/openstack/clouds.yaml": marked("far") },
    },
    "OS_CLIENT_CONFIG_FILE before both": form({}, { OS_CLIENT_CONFIG_FILE: "../mine" }, { mine: marked("mine") }),
    "clouds.json": {
      files: { ".config/openstack/clouds.json": JSON.stringify({ clouds: { prod: entry() } }, null, "\t") },
    },
    XDG_CONFIG_HOME: {
      files: { "x/openstack/clouds.yaml": marked("x"), ".config/openstack/clouds.yaml": marked("far") },
      env: { XDG_CONFIG_HOME: "~/x" },
    },
    XDG_CONFIG_DIRS: { files: { "b/openstack/clouds.yaml": marked("b") }, env: { XDG_CONFIG_DIRS: "~/b" } },
    "a snap's real home": {
      files: { "real/.config/openstack/clouds.yaml": marked("r") },
      env: { SNAP_REAL_HOME: "~/real" },
    },
    "secure.yaml in another folder": {
      ...form({}, {}, { ".config/openstack/secure.yaml": "clouds: { prod: { auth: { password: hidden } } }" }),
      command: true,
    },
    OS_CLIENT_SECURE_FILE: form({}, { OS_CLIENT_SECURE_FILE: "s" }, { "work/s": marked("secure") }),
    "an entry in secure.yaml alone": { files: { "work/secure.yaml": marked("secure") } },
    "a BOM, CRLF, anchors and a repeated key": {
      files: {
        "work/clouds.yaml": `\uFEFFa: &a ${JSON.stringify(auth)}\r\nclouds:\r\n  prod:\r\n    identity_api_version: 3\r\n    region_name: one\r\n    region_name: two\r\n    auth: { <<: *a, password: own }\r\n`,
      },
    },
    "UTF-16": { files: { "work/clouds.yaml": Buffer.from(`\uFEFF${marked("shop")}`, "utf16le") }, alone: true },
    "an auth_url with a path and no version": login({ ...auth, auth_url: `${at.http}/identity/` }),
    ids: login({ user_id: "u1", password: "pw", project_id: "p1", project_name: "shop" }),
    "tenant_name and dashes": login({
      ...user,
      "tenant-name": "old",
      "user-domain-name": "a",
      "project-domain-id": "b",
    }),
    tenant_id: login({ ...user, tenant_id: "p1" }),
    "one domain_name for both": login({ ...auth, domain_name: "corp" }),
    "a domain for the user alone": login({ ...auth, user_domain_name: "corp" }),
    "a domain for the project alone": login({ ...auth, project_domain_name: "corp" }),
    "keys beside auth": login({}, { ...user, project_name: "shop" }),
    "a key both beside and under auth": { ...form({ project_name: "outer" }), refused: /one project_name under auth/ },
    "an application credential": login(
      { application_credential_id: "c", application_credential_secret: "s" },
      credential,
    ),
    "an application credential by name": login(
      { application_credential_name: "c", application_credential_secret: "s", username: "ann", user_domain_id: "d" },
      credential,
    ),
    "an OIDC password": { ...oidcPassword({ password: "p&w =é" }), command: true },
    "OIDC client credentials": oidc("v3oidcclientcredentials", { client_secret }),
    "an OIDC token endpoint": oidcPassword({
      discovery_endpoint: undefined,
      access_token_endpoint: `${at.http}/token?p=1`,
    }),
    "an OIDC token endpoint beside discovery": oidcPassword({ access_token_endpoint: `${at.http}/own/token` }),
    "an OIDC scope and an ID token": oidcPassword({ openid_scope: "openid email", access_token_type: "id_token" }),
    "an OIDC scope under the key scope": oidcPassword({ scope: "openid groups" }),
    "OIDC keys with dashes beside auth": login(
      { ...user, client_secret, project_name: "shop", project_domain_name: "corp" },
      {
        auth_type: "v3oidcpassword",
        "identity-provider": "corp",
        protocol: "mapped",
        "client-id": "cli",
        "discovery-endpoint": discovery_endpoint,
      },
    ),
    "OIDC with an auth_url that has no version": oidcPassword({ auth_url: `${at.http}/identity/` }),
    "an identity provider with the cloud's private CA": form(
      {
        auth_type: "v3oidcpassword",
        cacert: "ca.pem",
        auth: {
          auth_url: auth.auth_url,
          ...user,
          client_secret,
          ...federated,
          discovery_endpoint: discovery_endpoint.replace(at.http, at.https),
        },
      },
      {},
      ca,
    ),
    "OIDC in variables": variables(
      asVariables({ auth_type: "v3oidcpassword", ...federated, ...user, client_secret, openid_scope: "openid" }),
    ),
    "OIDC secrets in variables": {
      ...oidc("v3oidcpassword", { username: "ann" }),
      env: asVariables({ password: "pw", client_secret }),
    },
    "a client's secret in a variable, beside the entry's password": {
      ...oidc("v3oidcpassword", user),
      env: asVariables({ client_secret }),
    },
    "variables for what an OIDC entry lacks": {
      ...login({}, { auth_type: "v3oidcclientcredentials" }),
      env: asVariables({ ...federated, client_secret, access_token_type: "id_token" }),
    },
    "OIDC variables beside a password entry": form({}, asVariables({ client_secret, client_id: "cli" })),
    "a grant that the identity provider lacks": {
      ...oidcPassword({ discovery_endpoint: `${at.http}/browsers/.well-known/openid-configuration` }),
      refused: /does not offer the password grant/,
    },
    "OIDC without an endpoint": {
      ...oidcPassword({ discovery_endpoint: undefined }),
      refused: /discovery_endpoint or access_token_endpoint is missing/,
    },
    "an OAuth 2.0 client": { ...login(oauth2, { auth_type: "v3oauth2clientcredential" }), command: true },
    "an OAuth 2.0 client in variables": variables(asVariables({ auth_type: "v3oauth2clientcredential", ...oauth2 })),
    "an OAuth 2.0 client's secret in a variable": {
      ...login({ ...oauth2, oauth2_client_secret: undefined }, { auth_type: "v3oauth2clientcredential" }),
      env: { OS_OAUTH2_CLIENT_SECRET: "s" },
    },
    "a token": { ...login({ token: "t", project_id: "p" }, { auth_type: "v3token" }), refused: /log in again/ },
    "a system scope": { ...login({ ...user, system_scope: "all" }), refused: /project_name or project_id is missing/ },
    "a profile": {
      files: {
        "work/clouds.yaml": yaml({ profile: "acme", auth: { ...user, project_name: "shop" } }),
        ".config/openstack/clouds-public.yaml": acme,
      },
    },
    "the first of a list of regions": form(regions),
    "the values of the region in OS_REGION_NAME": form(regions, { OS_REGION_NAME: "two" }),
    "regions in region_name": form({ region_name: "two,one" }),
    "a region that is not listed": {
      ...form({ ...regions, regions: ["one"] }, { OS_REGION_NAME: "two" }),
      refused: /no region "two"/,
    },
    "no region among several": { ...form({ region_name: undefined }), refused: /in several regions/ },
    "an interface": form({ interface: "internal" }),
    "a service's own interface and region": form({ compute_interface: "internal", compute_region_name: "two" }),
    "an endpoint override": form({ compute_endpoint_override: `${at.http}/nova/{region_name}/v2.1` }),
    "an openrc file": {
      ...variables({ ...openrc, OS_USER_DOMAIN_NAME: "corp", OS_INTERFACE: "internal" }),
      command: true,
    },
    "old variables": variables({ ...openrc, OS_PROJECT_NAME: "", OS_TENANT_NAME: "old", OS_DEFAULT_DOMAIN: "d" }),
    "a credential in variables": variables({
      OS_AUTH_TYPE: credential.auth_type,
      OS_APPLICATION_CREDENTIAL_ID: "c",
      OS_APPLICATION_CREDENTIAL_SECRET: "s",
    }),
    "variables beside a clouds.yaml that is not named": {
      ...variables(openrc),
      files: { "work/clouds.yaml": marked("x") },
    },
    "OS_CLOUD with the openrc of the same cloud": form(
      {},
      { ...openrc, OS_AUTH_URL: auth.auth_url, OS_REGION_NAME: "one" },
    ),
    "variables for what an entry lacks": form(
      { auth: { auth_url: tlsAuth.auth_url } },
      { ...openrc, OS_CACERT: "ca.pem" },
      ca,
    ),
    "a credential's secret in a variable": {
      ...login({ application_credential_id: "c" }, credential),
      env: { OS_APPLICATION_CREDENTIAL_SECRET: "s" },
    },
    ...Object.fromEntries(
      Object.entries({
        OS_AUTH_URL: `${at.http}/other/v3`,
        OS_PROJECT_NAME: "other",
        OS_PROJECT_ID: "p2",
        OS_REGION_NAME: "two",
      }).map(([name, value]) => [
        `a stray ${name}`,
        { ...form({}, { [name]: value }), refused: new RegExp(`not agree with ${name},`) },
      ]),
    ),
    "an unknown cloud": { ...form({}, { OS_CLOUD: "prd" }), refused: /no cloud "prd"/ },
    "a private CA": form(trusting, {}, ca),
    "a CA below the home folder": form({ ...trusting, cacert: "~/ca.pem" }, {}, { "ca.pem": at.otherCa + at.ca }),
    "a CA in verify": form({ auth: tlsAuth, verify: "ca.pem" }, {}, ca),
    "a CA in REQUESTS_CA_BUNDLE": form({ auth: tlsAuth }, { REQUESTS_CA_BUNDLE: "ca.pem" }, ca),
    "no CA": { ...form({ auth: tlsAuth }), refused: /OS_CACERT/ },
    "another CA": { ...form(trusting, {}, { "work/ca.pem": at.otherCa }), refused: /OS_CACERT/ },
    "verify: false": form({ auth: tlsAuth, verify: false }),
    "insecure: true beside a CA that is gone": form({ ...trusting, insecure: true }),
    "a client certificate": form(
      { ...trusting, cert: "c", key: "k" },
      {},
      { ...ca, "work/c": at.client.cert, "work/k": at.client.key },
    ),
    "a certificate and its key in one file": form(
      { ...trusting, cert: "c" },
      {},
      { ...ca, "work/c": at.client.cert + at.client.key },
    ),
    ...Object.fromEntries(
      ["https_proxy", "HTTPS_PROXY", "all_proxy"].map((name) => [
        name,
        form({ ...trusting, auth: { ...auth, auth_url: `${at.hidden}/v3` } }, { [name]: at.proxy }, ca),
      ]),
    ),
    "http_proxy, which is not for https": form(trusting, { http_proxy: at.deadEnd }, ca),
    "a range in no_proxy": form(trusting, { https_proxy: at.deadEnd, no_proxy: "a.test, 127.0.0.0/8" }, ca),
    "a proxy that hangs up": { ...form(trusting, { https_proxy: at.deadEnd }, ca), refused: /proxy variables/ },
  };
};
