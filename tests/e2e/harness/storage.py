"""Manifests of storage objects, and a seeded random cluster of them."""

from app.kube.decode.storage import BIND_COMPLETED, NO_PROVISIONER, SELECTED_NODE
from app.sandbox import build

ZONE = "topology.kubernetes.io/zone"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
ONCE, MANY, ONE_POD = "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"


def storage_class(name, provisioner=NO_PROVISIONER, waits=True, zones=()):
    mode = "WaitForFirstConsumer" if waits else "Immediate"
    topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]} for zone in zones]
    return build.manifest(
        "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, allowedTopologies=topologies
    )


def volume(name, class_name, size=1, node="", modes=(ONCE,), driver="", labels=None, **spec):
    spec |= {"storageClassName": class_name, "capacity": {"storage": f"{size}Gi"}, "accessModes": list(modes)}
    spec |= {"csi": {"driver": driver, "volumeHandle": name}} if driver else {"hostPath": {"path": "/data"}}
    if node:
        on_node = {"matchExpressions": [{"key": build.HOSTNAME, "operator": "In", "values": [node]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [on_node]}}
    return build.manifest("PersistentVolume", name, metadata={"labels": labels}, spec=spec)


def claim(name, class_name, size=1, modes=(ONCE,), annotations=None, **spec):
    spec |= {"storageClassName": class_name, "accessModes": list(modes)}
    spec["resources"] = {"requests": {"storage": f"{size}Gi"}}
    return build.manifest("PersistentVolumeClaim", name, "default", {"annotations": annotations}, spec=spec)


def csi_node(name, **limits):
    drivers = [{"name": each, "nodeID": name, "allocatable": {"count": n}} for each, n in limits.items()]
    return build.manifest("CSINode", name, spec={"drivers": drivers})


def mounting(*claims):
    return [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": name}} for i, name in enumerate(claims)]


def populate(client, rng, nodes, probes):
    """Pods that differ only in their claims: some bound to nodes, and `probes` that wait."""
    zones = [{}, {ZONE: "x"}, {ZONE: "y"}, {ZONE: "z", OLD_ZONE: "x"}]
    objects = [
        *(build.node(name, 64, labels=rng.choice(zones)) for name in nodes),
        *(csi_node(name, disks=rng.randint(1, 3)) for name in nodes[5:]),
        storage_class("local"),
        storage_class("empty"),
        storage_class("now", "disks", waits=False),
        storage_class("zonal", "disks", zones="xz"),
        storage_class("pooled", "pools"),
        build.manifest("CSIDriver", "pools", spec={"storageCapacity": True}),
        *(_pool(rng, name) for name in nodes[:20]),
    ]
    free = [_free_volume(rng, f"free-{i}", nodes) for i in range(60)]
    bound, unbound = [f"bound-{i}" for i in range(40)], [f"unbound-{i}" for i in range(60)]
    for name in bound:
        modes = [rng.choice([ONCE, MANY, ONE_POD])]
        labels = rng.choice([None, None, {ZONE: "x"}, {OLD_ZONE: "x__y"}])
        node = rng.choice(["", "", "", rng.choice(nodes)])
        owner = {"namespace": "default", "name": name}
        objects.append(claim(name, "", 1, modes, {BIND_COMPLETED: "yes"}, volumeName=name))
        if name not in bound[:3]:
            objects.append(volume(name, "", 1, node, modes, "disks", labels, claimRef=owner))
    objects += [_unbound_claim(rng, name, nodes) for name in unbound]
    for name in unbound[:6]:
        kept = {"namespace": "default", "name": name}
        objects.append(volume(f"for-{name}", "local", 3, rng.choice(nodes), claimRef=kept))
    client.create_all(objects + free)
    for each in free[5:]:  # as the volume controller would
        client.patch(
            "PersistentVolume", f"{each['metadata']['name']}/status", {"status": {"phase": "Available"}}
        )

    def pod(name, claims, node=""):
        volumes = mounting(*rng.sample(claims, rng.choice([1, 1, 2])))
        return build.pod(name, scheduler="default-scheduler", node=node, volumes=volumes)

    client.create_all([pod(f"resident-{i}", bound[3:], rng.choice(nodes)) for i in range(25)])
    client.create_all([pod(f"probe-{i}", bound + unbound) for i in range(probes)])


def _pool(rng, node):
    sizes = {"capacity": f"{rng.randint(1, 4)}Gi"} | rng.choice([{}, {"maximumVolumeSize": "1Gi"}])
    near = {"matchLabels": {build.HOSTNAME: node}}
    return build.manifest(
        "CSIStorageCapacity", node, "default", storageClassName="pooled", nodeTopology=near, **sizes
    )


def _free_volume(rng, name, nodes):
    return volume(
        name,
        rng.choice(["local"] * 5 + ["zonal"]),
        rng.randint(1, 4),
        rng.choice(nodes),
        rng.choice([[ONCE], [ONCE, MANY]]),
        labels=rng.choice([None, {"disk": "fast"}]),
        volumeMode=rng.choice(["Filesystem"] * 4 + ["Block"]),
    )


def _unbound_claim(rng, name, nodes):
    class_name = rng.choice(["local"] * 5 + ["zonal", "pooled"] * 2 + ["empty", "now", "typo"])
    selected = {SELECTED_NODE: rng.choice(nodes)} if rng.random() < 0.15 else None
    more = rng.choice([{}, {}, {}, {"volumeMode": "Block"}, {"selector": {"matchLabels": {"disk": "fast"}}}])
    return claim(name, class_name, rng.randint(1, 3), [rng.choice([ONCE, ONCE, MANY])], selected, **more)
