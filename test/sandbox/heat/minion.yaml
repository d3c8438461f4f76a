heat_template_version: queens
parameters:
  name: { type: string }
  server_image: { type: string }
  minion_flavor: { type: string, default: m1.large }
  boot_volume_size: { type: number, default: 0 }
  kube_tag: { type: string }
  ostree_commit: { type: string }
  service_key: { type: string, hidden: true }
  boot_script: { type: string }
conditions:
  image_based: { equals: [{ get_param: boot_volume_size }, 0] }
resources:
  agent_config:
    type: OS::Heat::SoftwareConfig
    properties:
      config:
        str_replace: { template: "#!/bin/sh\nSTEP", params: { STEP: { get_param: boot_script } } }
  kube-minion:
    type: OS::Nova::Server
    condition: image_based
    properties:
      name: { get_param: name }
      image: { get_param: server_image }
      flavor: { get_param: minion_flavor }
      user_data: { get_resource: agent_config }
      # The simulated Nova cannot detach a port, which Heat does before a replacement.
      networks: [{ allocate_network: none }]
      user_data_format: SOFTWARE_CONFIG
      software_config_transport: POLL_SERVER_HEAT
  upgrade_kubernetes:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs: [{ name: kube_tag_input }, { name: service_key_input }, { name: ostree_commit_input }]
      config: { list_join: ["\n", ["#!/bin/sh", upgrade]] }
  upgrade_kubernetes_deployment:
    type: OS::Heat::SoftwareDeployment
    properties:
      # No agent runs on a simulated server.
      signal_transport: NO_SIGNAL
      config: { get_resource: upgrade_kubernetes }
      server: { if: [image_based, { get_resource: kube-minion }, none] }
      actions: [UPDATE]
      input_values:
        kube_tag_input: { get_param: kube_tag }
        service_key_input: { get_param: service_key }
        ostree_commit_input: { get_param: ostree_commit }
outputs:
  OS::stack_id:
    value: { get_resource: kube-minion }
