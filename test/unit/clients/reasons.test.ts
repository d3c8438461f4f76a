import assert from "node:assert/strict";
import { ApiError } from "../../../src/clients/kubernetes/http/errors.ts";
import { ReplyError } from "../../../src/clients/openstack/http/reply.ts";

describe("the reason code of an error reply", () => {
  for (const [code, message, reason] of [
    [403, 'User "a" cannot patch resource "nodes"', "KubernetesForbidden"],
    [403, 'admission webhook "a" denied the request', "KubernetesError"],
    [503, undefined, "KubernetesUnreachable"],
    [504, "Timeout", "KubernetesError"],
  ]) {
    it(`is ${reason} for Kubernetes' ${code} with ${message ?? "no Status"}`, () => {
      assert.equal(new ApiError("GET /", code, message && { message }).reason, reason);
    });
  }

  for (const [status, message, reason] of [
    [401, undefined, "CloudAuthFailed"],
    [403, "Quota exceeded for cores", "QuotaExceeded"],
    [403, "Policy does not allow it", "CloudForbidden"],
    [503, undefined, "CloudUnreachable"],
    [500, "Unexpected API Error", "CloudError"],
  ]) {
    it(`is ${reason} for OpenStack's ${status} with ${message ?? "no text"}`, () => {
      assert.equal(
        new ReplyError({ service: "Nova", about: "GET /", status, headers: {}, json: { message } }).reason,
        reason,
      );
    });
  }
});
