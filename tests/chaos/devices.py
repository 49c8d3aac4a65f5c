"""Devices that pods claim: a driver's objects, and the garbage collector's part for claims."""

from app.sandbox.client import ignoring
from tests.chaos.facts import TEMPLATE_PREFIX
from tests.chaos.layout import DEVICE_NODES, NODE_DEVICES
from tests.e2e.harness.devices import Driver, option


class Devices:
    """False on a version of Kubernetes that lacks the API, whose beta came in 1.32."""

    def __init__(self, version):
        minor = int(version.split(".")[1])
        self._api = "v1" if minor >= 34 else "v1beta1" if minor >= 32 else None
        is_beta = self._api == "v1beta1"
        self.api_server_args = ["--runtime-config=resource.k8s.io/v1beta1=true"] if is_beta else []
        self.feature_gates = ["DynamicResourceAllocation"] if is_beta else []

    def __bool__(self):
        return bool(self._api)

    def publish(self, plane):
        """Returns the ResourceSlices as they were stored. They never change."""
        if not self:
            return []
        plane.start_controllers("resourceclaim-controller")
        driver = Driver(plane.client, self._api)
        driver.create(
            driver.device_class(),
            *(driver.template(f"{TEMPLATE_PREFIX}{count}", option(count)) for count in (1, 2)),
            *(driver.slice(node, ["any"] * NODE_DEVICES) for node in DEVICE_NODES),
        )
        return [item | {"kind": "ResourceSlice"} for item in driver.items("ResourceSlice")]

    def collect_claims(self, client, deleted_pods):
        """The real collector would also delete placeholders, and so hide any that Usher forgets."""
        path = f"/apis/resource.k8s.io/{self._api}/namespaces/default/resourceclaims"
        for claim in client.request("GET", path)["items"] if self else ():
            metadata = claim["metadata"]
            if metadata["ownerReferences"][0]["uid"] in deleted_pods and "deletionTimestamp" not in metadata:
                with ignoring(404):
                    client.request("DELETE", f"{path}/{metadata['name']}")
