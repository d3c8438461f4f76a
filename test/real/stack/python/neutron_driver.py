"""Neutron's mechanism driver. The hypervisor plugs each server into the bridge, so no agent has to."""

from neutron_lib.plugins.ml2 import api


class AgentlessDriver(api.MechanismDriver):
    connectivity = "l2"

    def initialize(self):
        pass

    def bind_port(self, context):
        # Nova refuses the type "bridge".
        segment = context.segments_to_bind[0]
        context.set_binding(segment[api.ID], "ovs", {"port_filter": False}, status="ACTIVE")
