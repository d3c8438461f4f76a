import assert from "node:assert/strict";
import { clusterRecord, groupRecord } from "../../../../src/clients/openstack/magnum/records.ts";
import { ConfigError } from "../../../../src/lib/errors.ts";

export const STACK_ID = "0f6e1c52-0000-4000-8000-000000000001";
export const CREATED = "2026-01-01T00:00:00+00:00";

/** For `assert.rejects`: a ConfigError at this key, with these words. */
export const isFieldError = (path, message) => (error) => {
  assert.ok(error instanceof ConfigError, error);
  assert.equal(error.fieldErrors[0].path, path);
  assert.match(error.message, message);
  return true;
};

export const cluster = (rest = {}) =>
  clusterRecord.parse({
    uuid: "uuid-prod",
    name: "prod",
    status: "UPDATE_COMPLETE",
    stack_id: STACK_ID,
    cluster_template_id: "template",
    ...rest,
  });

export const record = (name, rest = {}) =>
  groupRecord.parse({
    uuid: `uuid-${name}`,
    name,
    role: name === "default-master" ? "master" : "worker",
    is_default: name.startsWith("default-"),
    node_count: 2,
    status: "CREATE_COMPLETE",
    stack_id: `stack-${name}`,
    created_at: CREATED,
    ...rest,
  });

/** Serves as a member too. Its id is its name. */
export const server = (name, rest = {}) => ({
  id: name,
  name,
  status: "running",
  imageId: "image",
  fault: undefined,
  volumeIds: [],
  createdAt: Date.parse(CREATED) + 5000,
  ...rest,
});

export const serverIdsIn = async (nova) => (await nova.serverSummaries()).map(({ id }) => id);
