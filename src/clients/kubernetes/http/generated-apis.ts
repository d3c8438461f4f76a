/**
 * Runs the generated API classes of @kubernetes/client-node over our own transport.
 *
 * Import this module only with `import()`, because the classes take 0.3 to 0.5 s and 40 MB to load. The imports below
 * bypass the package's entry point, which takes twice as long.
 */
import { createConfiguration } from "@kubernetes/client-node/dist/gen/configuration.js";
import {
  type RequestContext,
  ResponseContext,
  SelfDecodingBody,
  wrapHttpLibrary,
} from "@kubernetes/client-node/dist/gen/http/http.js";
import { ServerConfiguration } from "@kubernetes/client-node/dist/gen/servers.js";
import {
  ObjectAppsV1Api,
  ObjectAutoscalingV2Api,
  ObjectBatchV1Api,
  ObjectCoordinationV1Api,
  ObjectCoreV1Api,
} from "@kubernetes/client-node/dist/gen/types/ObjectParamAPI.js";
import type { RawReply } from "../api-types.ts";
import type { ApiRequest } from "./transport.ts";

export interface GeneratedApis {
  readonly core: ObjectCoreV1Api;
  readonly apps: ObjectAppsV1Api;
  readonly autoscaling: ObjectAutoscalingV2Api;
  readonly batch: ObjectBatchV1Api;
  readonly coordination: ObjectCoordinationV1Api;
}

/** Makes exactly one request, as in `({ core }) => core.readNode({ name })`. */
export type TypedCall<Model> = (apis: GeneratedApis) => Promise<Model>;

export type SendRequest = (request: ApiRequest) => Promise<unknown>;

/** The classes need an absolute URL, but only its path and query are used. The transport knows the real server. */
const baseServer = new ServerConfiguration("https://kubernetes.invalid", {});

function requestOf(context: RequestContext): ApiRequest {
  const { pathname, searchParams } = new URL(context.getUrl());
  const body = context.getBody();
  return {
    method: context.getHttpMethod() as ApiRequest["method"],
    path: pathname,
    query: searchParams.size > 0 ? Object.fromEntries(searchParams) : undefined,
    body: typeof body === "string" ? JSON.parse(body) : undefined,
  };
}

const emptyResponse = (): ResponseContext =>
  new ResponseContext(
    200,
    { "content-type": "application/json" },
    new SelfDecodingBody(Promise.resolve(Buffer.from("{}"))),
  );

/**
 * Returns the reply as the server sent it, and throws the errors of `send` unchanged.
 *
 * The library's deserializer drops the fields that it does not know and rounds times to milliseconds, which would damage
 * an object that we write back. The library is therefore given an empty reply. Its serializer drops unknown fields from
 * the body of a create too, so an object that holds a user's fields must be sent by path instead. Patches are not affected.
 */
export async function runTypedCall<Model>(call: TypedCall<Model>, send: SendRequest): Promise<RawReply<Model>> {
  let reply: unknown;
  const httpApi = wrapHttpLibrary({
    async send(context) {
      reply = await send(requestOf(context));
      return emptyResponse();
    },
  });
  const configuration = createConfiguration({ baseServer, httpApi });
  await call({
    core: new ObjectCoreV1Api(configuration),
    apps: new ObjectAppsV1Api(configuration),
    autoscaling: new ObjectAutoscalingV2Api(configuration),
    batch: new ObjectBatchV1Api(configuration),
    coordination: new ObjectCoordinationV1Api(configuration),
  });
  return reply as RawReply<Model>;
}
