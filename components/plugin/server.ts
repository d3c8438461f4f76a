/**
 * Serves a PoolProvider over Pulumi's protocol. The SDK's own server for Node.js cannot: it does not say which calls
 * belong to a preview, leaves a secret's wrapper on its value, and prints a stack trace for each error.
 */
import { createRequire } from "node:module";
import { promisify } from "node:util";
import type * as Grpc from "@grpc/grpc-js";
import type * as Plugin from "@pulumi/pulumi/proto/plugin_pb.js";
import type * as Services from "@pulumi/pulumi/proto/provider_grpc_pb.js";
import type * as Messages from "@pulumi/pulumi/proto/provider_pb.js";
import type * as Statuses from "@pulumi/pulumi/proto/status_pb.js";
import type * as Anys from "google-protobuf/google/protobuf/any_pb.js";
import type * as Empties from "google-protobuf/google/protobuf/empty_pb.js";
import type * as Structs from "google-protobuf/google/protobuf/struct_pb.js";
import type { Properties } from "../../src/config/plugin-properties.ts";
import { formatErrorWith, PartialFailure, StepFailure } from "../provider/errors.ts";
import { formatFieldError, RolloutError } from "../../src/lib/errors.ts";
import { UNKNOWN } from "../provider/pool-inputs.ts";
import type { PoolProvider, StoredResource } from "./pool-provider.ts";
import { outputPropertiesOf } from "./properties.ts";

// These are the SDK's own copies, from which its messages are built.
const require = createRequire(createRequire(import.meta.url).resolve("@pulumi/pulumi"));
const grpc = require("@grpc/grpc-js") as typeof Grpc;
const { PluginInfo } = require("./proto/plugin_pb.js") as typeof Plugin;
const { ResourceProviderService } = require("./proto/provider_grpc_pb.js") as typeof Services;
const messages = require("./proto/provider_pb.js") as typeof Messages;
const { Status } = require("./proto/status_pb.js") as typeof Statuses;
const { Any } = require("google-protobuf/google/protobuf/any_pb.js") as typeof Anys;
const { Empty } = require("google-protobuf/google/protobuf/empty_pb.js") as typeof Empties;
const { Struct } = require("google-protobuf/google/protobuf/struct_pb.js") as typeof Structs;

export interface PluginPackage {
  readonly version: string;
  readonly schema: object;
  readonly provider: PoolProvider;
  /** Stops every rollout where it stands. */
  readonly cancel: () => Promise<void>;
}

/**
 * Pulumi has a placeholder for an unknown value of each type, here boolean, number, array and object:
 * https://github.com/pulumi/pulumi/blob/v3.206.0/sdk/go/common/resource/plugin/rpc.go
 */
const TYPED_UNKNOWNS: readonly unknown[] = [
  "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
  "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
  "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
  "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
];

const structOf = (properties: Properties): Structs.Struct =>
  Struct.fromJavaScript(properties as Record<string, Structs.JavaScriptValue>);

const propertiesOf = (struct: Structs.Struct | undefined): Properties =>
  JSON.parse(JSON.stringify(struct?.toJavaScript() ?? {}), (_, value: unknown) =>
    TYPED_UNKNOWNS.includes(value) ? UNKNOWN : value,
  ) as Properties;

const storedOf = (
  request: { getUrn(): string; getId(): string },
  outputs?: Structs.Struct,
  inputs?: Structs.Struct,
): StoredResource => ({
  urn: request.getUrn(),
  id: request.getId(),
  outputs: propertiesOf(outputs),
  inputs: propertiesOf(inputs),
});

/** Pulumi stores the state that the details of a partial failure hold, and shows only their reasons. */
function statusOf(error: unknown): Partial<Grpc.StatusObject> {
  const code = grpc.status.UNKNOWN;
  if (error instanceof StepFailure) return { code, details: error.message };
  if (!(error instanceof PartialFailure)) return { code, details: formatErrorWith(error, formatFieldError).join("\n") };
  const failed = new messages.ErrorResourceInitFailed()
    .setId(error.id)
    .setProperties(structOf(outputPropertiesOf(error.properties)))
    .setReasonsList([...error.reasons]);
  const detail = new Any();
  detail.pack(failed.serializeBinary(), "pulumirpc.ErrorResourceInitFailed");
  const status = new Status().setCode(code).setMessage(error.message).setDetailsList([detail]);
  const metadata = new grpc.Metadata();
  metadata.add("grpc-status-details-bin", Buffer.from(status.serializeBinary()));
  return { code, details: error.message, metadata };
}

const unary =
  <Request>(handle: (request: Request) => object | Promise<object>): Grpc.handleUnaryCall<Request, object> =>
  ({ request }, reply) =>
    void Promise.resolve(request)
      .then(handle)
      .then(
        (response) => reply(null, response),
        (error: unknown) => reply(statusOf(error)),
      );

/** A setting such as `node-rollout:cloud` must not be ignored, or a pool would use the environment's credentials. */
function assertNoConfig(config: Properties): void {
  const keys = Object.keys(config).filter((key) => !/^(version|pluginDownloadURL|__.*)$/.test(key));
  if (keys.length === 0) return;
  const message = `The node-rollout provider takes no config. Remove ${keys.join(", ")} from it, and give each NodePool its arguments.`;
  throw new RolloutError("InvalidConfig", message);
}

const packageMethods = ({ version, schema, cancel }: PluginPackage): Grpc.UntypedServiceImplementation => ({
  getPluginInfo: unary(() => new PluginInfo().setVersion(version)),
  getSchema: unary(() => new messages.GetSchemaResponse().setSchema(JSON.stringify({ ...schema, version }))),
  checkConfig: unary((request: Messages.CheckRequest) => {
    assertNoConfig(propertiesOf(request.getNews()));
    return new messages.CheckResponse().setInputs(request.getNews());
  }),
  // Without acceptSecrets, Pulumi sends plain values, and marks each one again where the reply has it at the same path.
  configure: unary(() => new messages.ConfigureResponse().setSupportspreview(true)),
  cancel: unary(() => cancel().then(() => new Empty())),
});

const resourceMethods = (provider: PoolProvider): Grpc.UntypedServiceImplementation => ({
  check: unary(async (request: Messages.CheckRequest) => {
    const [olds, news] = [propertiesOf(request.getOlds()), propertiesOf(request.getNews())];
    const { inputs, failures } = await provider.check(request.getUrn(), olds, news);
    // A failure names no property, because Pulumi would print its whole value ahead of the reason.
    return new messages.CheckResponse()
      .setInputs(structOf(inputs))
      .setFailuresList(failures.map((reason) => new messages.CheckFailure().setReason(reason)));
  }),
  diff: unary(async (request: Messages.DiffRequest) => {
    const stored = storedOf(request, request.getOlds(), request.getOldInputs());
    const changes = await provider.diff(stored, propertiesOf(request.getNews()));
    const { DIFF_SOME, DIFF_NONE } = messages.DiffResponse.DiffChanges;
    return new messages.DiffResponse().setChanges(changes ? DIFF_SOME : DIFF_NONE);
  }),
  create: unary(async (request: Messages.CreateRequest) => {
    const [urn, news] = [request.getUrn(), propertiesOf(request.getProperties())];
    const { id, outputs } = request.getPreview()
      ? { id: "", outputs: await provider.preview(urn, news) }
      : await provider.create(urn, news);
    return new messages.CreateResponse().setId(id).setProperties(structOf(outputs));
  }),
  update: unary(async (request: Messages.UpdateRequest) => {
    const stored = storedOf(request, request.getOlds(), request.getOldInputs());
    const news = propertiesOf(request.getNews());
    const outputs = await (request.getPreview() ? provider.preview(stored.urn, news) : provider.update(stored, news));
    return new messages.UpdateResponse().setProperties(structOf(outputs));
  }),
  read: unary(async (request: Messages.ReadRequest) => {
    const found = await provider.read(storedOf(request, request.getProperties(), request.getInputs()));
    const response = new messages.ReadResponse();
    if (!found) return response;
    return response
      .setId(found.id)
      .setInputs(found.inputs && structOf(found.inputs))
      .setProperties(structOf(found.outputs));
  }),
  delete: unary(async (request: Messages.DeleteRequest) => {
    await provider.delete(storedOf(request, request.getProperties(), request.getOldInputs()));
    return new Empty();
  }),
});

/** Resolves to the port on loopback. gRPC answers "unimplemented" for every other method, which Pulumi accepts. */
export function serve(plugin: PluginPackage): Promise<number> {
  const server = new grpc.Server({ "grpc.max_receive_message_length": -1 });
  server.addService(ResourceProviderService, { ...packageMethods(plugin), ...resourceMethods(plugin.provider) });
  return promisify(server.bindAsync.bind(server))("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
}
