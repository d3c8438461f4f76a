import assert from "node:assert/strict";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { inspect } from "node:util";
import { loadCredentials } from "../../../../src/clients/openstack/auth/credentials.ts";
import { isFieldError } from "./support.ts";

const LOGIN = "auth_url: 'https://keystone.test', username: ann, project_name: shop";
const entry = (auth, rest = "") => `clouds:\n  prod: { auth: { ${auth} }, ${rest} }\n`;
const userOf = ({ auth }) => auth.identity.password.user;

describe("OpenStack credentials", () => {
  let dir;
  beforeEach(async () => (dir = await mkdtemp(join(tmpdir(), "credentials-"))));
  afterEach(() => rm(dir, { recursive: true }));

  async function load(files, env = {}, choice = {}) {
    for (const [name, text] of Object.entries(files)) {
      await mkdir(dirname(join(dir, name)), { recursive: true });
      await writeFile(join(dir, name), text);
    }
    return loadCredentials({ cwd: dir, env: { HOME: dir, OS_CLOUD: "prod", ...env }, ...choice });
  }

  it("merges secure.yaml over clouds.yaml, and says where they were", async () => {
    const files = { "clouds.yaml": entry(LOGIN), ".config/openstack/secure.yaml": entry("password: s3cret") };
    const credentials = await load(files);
    assert.deepEqual(credentials.auth, {
      identity: {
        methods: ["password"],
        password: { user: { name: "ann", domain: { id: "default" }, password: "s3cret" } },
      },
      scope: { project: { name: "shop", domain: { id: "default" } } },
    });
    assert.match(credentials.source, /^cloud "prod" \(from OS_CLOUD\) in .*clouds.yaml and .*secure.yaml$/);
  });

  it("takes the first clouds file alone, and the configured cloud before OS_CLOUD", async () => {
    const other = entry(`${LOGIN}, password: far`, "region_name: far");
    const files = { "clouds.yml": entry(`${LOGIN}, password: near`), ".config/openstack/clouds.yaml": other };
    const credentials = await load(files, { OS_CLOUD: "other" }, { cloud: "prod" });
    assert.deepEqual([userOf(credentials).password, credentials.region], ["near", undefined]);
  });

  it("ignores stray variables beside a named cloud, except a password that it lacks", async () => {
    const env = { OS_PASSWORD: "stray", OS_USERNAME: "bob" };
    const whole = userOf(await load({ "clouds.yaml": entry(`${LOGIN}, password: own`) }, env));
    const lacking = userOf(await load({ "clouds.yaml": entry(LOGIN) }, env));
    assert.deepEqual([whole.name, whole.password, lacking.name, lacking.password], ["ann", "own", "ann", "stray"]);
  });

  for (const password of ["0123", "1e3", "true", "2026-01-01"]) {
    it(`sends the password ${password} as written`, async () => {
      assert.equal(userOf(await load({ "clouds.yaml": entry(`${LOGIN}, password: ${password}`) })).password, password);
    });
  }

  it("reads anchors, old key names and a file saved on Windows", async () => {
    const lines = [
      "\uFEFFbase: &base { auth-url: 'https://keystone.test/identity/v3/', tenant_name: shop, domain_name: corp }",
      "clouds:",
      "  prod:",
      "    auth: { <<: *base, username: ann, password: x }",
      "    endpoint_type: internalURL",
      "    verify: False",
    ];
    const credentials = await load({ "clouds.yaml": lines.join("\r\n") });
    assert.equal(credentials.authUrl, "https://keystone.test/identity/v3");
    assert.deepEqual(credentials.auth.scope, { project: { name: "shop", domain: { name: "corp" } } });
    assert.deepEqual([credentials.interface, credentials.tls.rejectUnauthorized], ["internalURL", false]);
  });

  it("applies a profile, and the values of the chosen region", async () => {
    const regions = "regions: [one, { name: two, values: { compute_endpoint_override: 'https://nova.test' } }]";
    const files = {
      "clouds.yaml": entry("user_id: u, project_id: p, password: x", `profile: acme, ${regions}`),
      "clouds-public.yaml": "public-clouds: { acme: { auth: { auth_url: 'https://{region_name}.acme.test' } } }",
    };
    assert.equal((await load(files)).authUrl, "https://one.acme.test/v3");
    assert.equal(
      (await load(files, {}, { region: "two" })).serviceSetting(["compute"], "endpoint_override"),
      "https://nova.test",
    );
  });

  it("does without a profile that is built into the SDK, once the entry has an auth_url", async () => {
    const credentials = await load({ "clouds.yaml": entry(`${LOGIN}, password: x`, "profile: ovh") });
    assert.equal(credentials.authUrl, "https://keystone.test/v3");
  });

  it("takes only the secrets from variables for an OIDC entry that the config names", async () => {
    const oidc = "identity_provider: corp, protocol: openid, client_id: cli, discovery_endpoint: 'https://idp.test/d'";
    const files = { "clouds.yaml": entry(`${LOGIN}, ${oidc}`, "auth_type: v3oidcpassword") };
    const env = {
      OS_PASSWORD: "pw",
      OS_CLIENT_SECRET: "cs",
      OS_ACCESS_TOKEN_ENDPOINT: "https://stray.test",
      OS_OPENID_SCOPE: "stray",
    };
    const { endpoint, client, grant } = await load(files, env, { cloud: "prod" });
    assert.deepEqual(
      [endpoint.discovery.href, client.secret, grant.password, grant.scope],
      ["https://idp.test/d", "cs", "pw", "openid profile"],
    );
  });

  it("sends no scope with an application credential", async () => {
    const env = {
      OS_CLOUD: "",
      OS_AUTH_URL: "https://keystone.test",
      OS_PROJECT_NAME: "shop",
      OS_APPLICATION_CREDENTIAL_ID: "id",
      OS_APPLICATION_CREDENTIAL_SECRET: "s3cret",
    };
    assert.deepEqual((await load({}, env)).auth, {
      identity: { methods: ["application_credential"], application_credential: { id: "id", secret: "s3cret" } },
    });
  });

  const good = `${LOGIN}, password: s3cret`;
  const invalid = [
    ["no credentials", entry(good), { OS_CLOUD: "" }, /no OpenStack credentials .*clouds.yaml has prod/],
    ["an unknown cloud", entry(good), { OS_CLOUD: "prd" }, /no cloud "prd" .* has prod/],
    ["a named file that is missing", entry(good), { OS_CLIENT_CONFIG_FILE: "nope.yaml" }, /names nope.yaml/],
    ["a missing password", entry(LOGIN), {}, /password is missing/],
    ["a missing variable", "", { OS_CLOUD: "", OS_AUTH_URL: "https://k.test" }, /OS_USERNAME or OS_APPLICATION_/],
    ["an address with no scheme", entry("auth_url: keystone.test"), {}, /auth_url .* is not an http/],
    ["a login that cannot be renewed", entry(good, "auth_type: v3token"), {}, /application credential create/],
    [
      "a device flow",
      entry(good, "auth_type: v3oidcdeviceauthz"),
      {},
      /v3oidcpassword.* Heat driver, add --unrestricted/,
    ],
    [
      "a one-time password",
      entry(`${good}, idp_otp_key: totp`, "auth_type: v3oidcpassword"),
      {},
      /idp_otp_key .* one-time/,
    ],
    ["a missing identity provider", entry(good, "auth_type: v3oidcpassword"), {}, /identity_provider is missing/],
    [
      "a missing OAuth 2.0 client",
      entry(good, "auth_type: v3oauth2clientcredential"),
      {},
      /oauth2_client_id is missing/,
    ],
    ["a profile that is built into the SDK", entry("password: s3cret", "profile: ovh"), {}, /"ovh" .* Add auth_url/],
    ["a missing CA", entry(good, "cacert: ca.pem"), {}, /cacert .* does not name a PEM file/],
    ["broken YAML", "clouds:\n  prod:\n    password: @s3cret\n", {}, /not valid YAML at line 3/],
    ["a password that reads as an alias", entry("password: *s3cret"), {}, /needs quotes/],
  ];
  for (const [what, text, env, message] of invalid) {
    it(`names the fix for ${what}, and no secret`, async () => {
      await assert.rejects(load({ "clouds.yaml": text }, env), (error) => {
        assert.doesNotMatch(inspect(error, { depth: null }), /s3cret/);
        return isFieldError("cloud", message)(error);
      });
    });
  }
});
