import { PolicyPack } from "@pulumi/policy";

new PolicyPack("stand-in", {
  policies: [
    {
      name: "no-shouting",
      description: "Notes are calm.",
      enforcementLevel: "mandatory",
      validateResource({ props }, report) {
        if (props.text?.endsWith("!")) report(`"${props.text}" is too loud.`);
      },
    },
  ],
});
