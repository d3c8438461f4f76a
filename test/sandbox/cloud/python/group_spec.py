"""What the simulated orchestration needs to know to boot a node group's servers."""


def group_spec(cluster, group, node_labels: dict[str, str]) -> dict:
    labels = group.labels or {}
    master = group.role == "master"
    control_plane = "node-role.kubernetes.io/control-plane"
    return {
        "cluster": cluster.uuid,
        "group": group.name,
        "image": group.image_id,
        "flavor": group.flavor_id,
        "zone": labels.get("availability_zone"),
        "bootVolumeGiB": int(labels.get("boot_volume_size", 0)),
        "nodeLabels": {**node_labels, control_plane: ""} if master else node_labels,
        "nodeTaints": [{"key": control_plane, "effect": "NoSchedule"}] if master else [],
    }
