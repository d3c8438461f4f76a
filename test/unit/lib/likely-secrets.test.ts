import assert from "node:assert/strict";
import { findLikelySecrets, maskSecrets } from "../../../src/lib/secret-masking.ts";

const safe = (text) => maskSecrets(text, findLikelySecrets(text));
const BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC".repeat(2);

describe("text that looks secret", () => {
  for (const [text, expected] of [
    ['+ TRUSTEE_PASSWORD="hunter22"', '+ TRUSTEE_PASSWORD="[secret]"'],
    ['{"password": "correcthorse"}', '{"password": "[secret]"}'],
    ["password: correcthorse", "password: [secret]"],
    ["-H 'Authorization: Bearer abc123'", "-H 'Authorization: Bearer [secret]'"],
    ["join --token s3cr3t, then s3cr3t, again", "join --token [secret] then [secret] again"],
    ["joining with abcdef.0123456789abcdef.", "joining with [secret]."],
    [`got gAAAAA${"B_x-".repeat(10)}`, "got [secret]"],
    ["eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.c2ln was refused", "[secret] was refused"],
    ["https://me:hunter22@example.test/", "https://me:[secret]@example.test/"],
    ["a\n-----BEGIN RSA PRIVATE KEY-----\n[1.0] abc\n-----END RSA PRIVATE KEY-----\nb", "a\n[secret]\nb"],
    ["a\n-----BEGIN PRIVATE KEY-----\nabc", "a\n[secret]"],
    [`[1.0] ${BODY}`, "[1.0] [secret]"],
  ]) {
    it(`is masked in ${JSON.stringify(text.slice(0, 50))}`, () => assert.equal(safe(text), expected));
  }

  for (const length of [8191, 8192, 8193, 50_000]) {
    it(`is masked to the end of a value of ${length} characters`, () => {
      const value = "a1-b2_".repeat(length).slice(0, length);
      assert.equal(safe(`sent args=--token=${value} twice`), "sent args=--token=[secret] twice");
    });
  }

  for (const text of [
    "cannot get a token: connection refused",
    "--tls-private-key-file=/etc/kubernetes/server.key",
    'notify --token "$TOKEN" --password-stdin --quiet',
    "OS_AUTH_URL=https://keystone.example.test:5000/v3",
    `pulling kubelet@sha256:${"0a".repeat(32)}`,
    "/sys/devices/LNXSYSTM/LNXSYBUS/PNP0A03/device/virtio1/block/vda/queue/scheduler",
  ]) {
    it(`is not found in ${JSON.stringify(text.slice(0, 50))}`, () => assert.equal(safe(text), text));
  }
});
