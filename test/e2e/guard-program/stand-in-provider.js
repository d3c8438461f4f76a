// Stands in for the OpenStack provider's plugin, and hands each step to the test. Like the real one, it makes an
// update in place of a new image, and drains nothing.
import { createRequire } from "node:module";
import { provider } from "@pulumi/pulumi";

const { version } = createRequire(import.meta.url)("@pulumi/openstack/package.json");

async function ask(step, urn, props, id) {
  const [type, name] = urn.split("::").slice(2);
  const body = JSON.stringify({ step, kind: type.split(":").at(-1), name, props, id });
  const reply = await fetch(process.env.STAND_IN_URL, { method: "POST", body });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.text();
}

await provider.main(
  {
    version,
    check: async (_urn, _olds, inputs) => ({ inputs }),
    // With no verdict here, Pulumi compares the inputs key by key.
    diff: async () => ({}),
    create: async (urn, inputs) => ({ id: await ask("create", urn, inputs), outs: inputs }),
    update: (id, urn, _olds, news) => ask("update", urn, news, id).then(() => ({ outs: news })),
    delete: async (id, urn, props) => void (await ask("delete", urn, props, id)),
  },
  process.argv.slice(2),
);
