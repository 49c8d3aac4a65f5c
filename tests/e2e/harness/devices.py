"""Manifests of `resource.k8s.io` in the version that the server has, and a driver that publishes devices."""

from app.model.devices import DEVICE_GROUP, quota_name
from app.sandbox.client import MERGE, ignoring

GPU = "gpu.example.com"
GPUS = quota_name(GPU)
PLURALS = {
    "ResourceClaim": "resourceclaims",
    "ResourceClaimTemplate": "resourceclaimtemplates",
    "ResourceSlice": "resourceslices",
    "DeviceClass": "deviceclasses",
}


def option(count=1, selector="", device_class=GPU, **fields):
    """`count` may be "All"."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    selectors = [{"cel": {"expression": selector}}] if selector else []
    return {"deviceClassName": device_class, **amount, "selectors": selectors, **fields}


def model_is(model):
    return f'device.attributes["{GPU}"].model == "{model}"'


def from_template(template):
    return [{"name": "gpu", "resourceClaimTemplateName": template}]


def named(claim):
    return [{"name": "gpu", "resourceClaimName": claim}]


class Manifests:
    def __init__(self, version="v1"):
        self.version = version

    def device_class(self, name=GPU, selector=f'device.driver == "{GPU}"', **spec):
        return self._object("DeviceClass", name, {"selectors": [{"cel": {"expression": selector}}], **spec})

    def slice(self, node, models, generation=1, **fields):
        """A device for each model. A model may be a pair with its memory."""
        devices = []
        for index, model in enumerate(models):
            model, memory = (model, "16Gi") if isinstance(model, str) else model
            attributes = {"model": {"string": model}, "numa": {"int": index // 2}}
            attributes["driverVersion"] = {"version": "1.10.0"}
            parts = {"attributes": attributes, "capacity": {"memory": {"value": memory}}, **fields}
            devices.append({"name": f"gpu-{index}", **({"basic": parts} if self._is_old else parts)})
        place = {"nodeName": node} if node else {"allNodes": True}
        pool = {"name": node or "network", "generation": generation, "resourceSliceCount": 1}
        spec = {"driver": GPU, "pool": pool, "devices": devices, **place}
        return self._object("ResourceSlice", f"{pool['name']}-{generation}", spec)

    def claim(self, name, *requests, **fields):
        return self._object("ResourceClaim", name, self._spec(requests, fields))

    def template(self, name, *requests, **fields):
        """Each request is an option, or a list of them for `firstAvailable`."""
        return self._object("ResourceClaimTemplate", name, {"spec": self._spec(requests, fields)})

    @property
    def _is_old(self):
        return self.version == "v1beta1"

    def _spec(self, requests, fields):
        def written(request):
            if isinstance(request, list):
                return {"firstAvailable": [{"name": f"o{i}", **each} for i, each in enumerate(request)]}
            return request if self._is_old else {"exactly": request}

        listed = [{"name": f"r{i}", **written(each)} for i, each in enumerate(requests or [option()])]
        return {"devices": {"requests": listed, **fields}}

    def _object(self, kind, name, spec):
        metadata = {"name": name, **({"namespace": "default"} if "Claim" in kind else {})}
        return {
            "apiVersion": f"{DEVICE_GROUP}/{self.version}",
            "kind": kind,
            "metadata": metadata,
            "spec": spec,
        }


class Driver(Manifests):
    """Creates those objects in the namespace `default`."""

    def __init__(self, client, version):
        super().__init__(version)
        self._client = client

    def create(self, *manifests):
        for manifest in manifests:
            self._client.request("POST", self._path(manifest["kind"]), manifest)

    def items(self, kind):
        return self._client.request("GET", self._path(kind))["items"]

    def allocated(self):
        """The names of each allocated claim's devices, as `pool/device`."""
        return {
            claim["metadata"]["name"]: [
                f"{r['pool']}/{r['device']}" for r in allocation["devices"]["results"]
            ]
            for claim in self.items("ResourceClaim")
            if (allocation := claim.get("status", {}).get("allocation"))
        }

    def patch_claim(self, name, changes):
        self._client.request("PATCH", f"{self._path('ResourceClaim')}/{name}", changes, MERGE)

    def sweep(self):
        for kind in PLURALS:
            for item in self.items(kind):
                name = item["metadata"]["name"]
                with ignoring(404):
                    if item["metadata"].get("finalizers"):
                        self.patch_claim(name, {"metadata": {"finalizers": None}})
                    self._client.request("DELETE", f"{self._path(kind)}/{name}")

    def _path(self, kind):
        scope = "namespaces/default/" if "Claim" in kind else ""
        return f"/apis/{DEVICE_GROUP}/{self.version}/{scope}{PLURALS[kind]}"
