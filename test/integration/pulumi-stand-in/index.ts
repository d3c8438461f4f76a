// The smallest program of the product's shape: typed ES module, structured config, a thin dynamic provider.
import * as pulumi from "@pulumi/pulumi";

const __provider = `exports.handler = () => require("node:module").createRequire(process.cwd() + "/")("stand-in/provider");`;
const inputs = new pulumi.Config().getObject<{ path: string; text: string }>("note");
// No stack, for the reason in docs/contributing/development.md.
if (!inputs) throw Object.assign(new pulumi.RunError("Set stand-in:note."), { stack: undefined });

class Note extends pulumi.CustomResource {
  declare readonly text: pulumi.Output<string>;
}

export const { text } = new Note("pulumi-nodejs:dynamic/stand-in:Note", "note", { ...inputs, __provider });
