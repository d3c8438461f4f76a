# The outline of a Magnum node group's stack: a group of nested stacks with one server each.
heat_template_version: queens
parameters:
  number_of_minions: { type: number }
  minions_to_remove: { type: comma_delimited_list, default: [] }
  minion_image: { type: string }
  kube_tag: { type: string, default: v1 }
  ostree_commit: { type: string, default: "" }
  service_key: { type: string, hidden: true, default: first-secret-key }
  boot_script: { type: string, default: join }
resources:
  kube_minions:
    type: OS::Heat::ResourceGroup
    properties:
      count: { get_param: number_of_minions }
      removal_policies: [{ resource_list: { get_param: minions_to_remove } }]
      resource_def:
        type: minion.yaml
        properties:
          name: { list_join: ["-", [{ get_param: "OS::stack_name" }, node, "%index%"]] }
          server_image: { get_param: minion_image }
          kube_tag: { get_param: kube_tag }
          ostree_commit: { get_param: ostree_commit }
          service_key: { get_param: service_key }
          boot_script: { get_param: boot_script }
