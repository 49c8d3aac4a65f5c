"""A world with the claim controller, and a scheduler that allocates devices by brute force.

Objects are written as manifests. That scheduler knows the selectors of `model_is`, and no CEL.
"""

from dataclasses import replace
from itertools import combinations

from app.kube.decode import devices as decode
from app.model import devices as d
from app.model.constraints import NodeTerm, Requirement
from tests.core.world import World
from tests.e2e.harness.devices import GPUS, Manifests

DECODERS = {
    "DeviceClass": decode.decode_device_class,
    "ResourceSlice": decode.decode_slice,
    "ResourceClaim": decode.decode_device_claim,
    "ResourceClaimTemplate": decode.decode_device_template,
}
manifests = Manifests()


def is_selected(device, option):
    return all(f'"{device.attributes["gpu.example.com/model"]}"' in each for each in option.selectors)


def ways(requests, devices, taken):
    """Each list of devices that meets the requests, the scheduler's first choice first."""
    if not requests:
        yield []
        return
    for option in requests[0].options:
        suiting = [device.id for device in devices if is_selected(device, option)]
        for chosen in combinations(suiting, option.number or max(len(suiting), 1)):
            if taken.isdisjoint(chosen):
                yield from ([*chosen, *rest] for rest in ways(requests[1:], devices, taken.union(chosen)))


class DeviceWorld(World):
    def __init__(self, *queues, **fields):
        self.claims = {}
        self.controller_delay = 0.0
        super().__init__(*queues, **fields)
        self.apply(manifests.device_class(), manifests.template("one"))

    def apply(self, *written):
        return [self.put(DECODERS[each["kind"]](each)) for each in written][-1]

    def put(self, facts):
        if isinstance(facts, d.DeviceClaimFacts):
            self.claims[facts.name] = facts
        return super().put(facts)

    def drop(self, facts):
        del self.objects[type(facts), getattr(facts, "namespace", ""), facts.name]
        if isinstance(facts, d.DeviceClaimFacts):
            del self.claims[facts.name]
        self.engine.gone(facts, self.now)

    def gpu_node(self, name, models, cpu=64):
        self.node(name, cpu)
        return self.apply(manifests.slice(name, models))

    def claiming(self, name, queue="a", app=None, *, template="one", claim="", cpu=1, **facts):
        entry = d.PodClaim("gpu", claim) if claim else d.PodClaim("gpu", template=template)
        self.pod(name, cpu, queue, app, device_claims=(entry,), **facts)
        if not claim:
            self.after(self.controller_delay, lambda: self._make_claim(name, entry))
        return name

    def devices_used(self, path):
        return self.queue(path).used.get(GPUS, 0)

    def allocated(self):
        return {name: claim.allocation.devices for name, claim in self.claims.items() if claim.allocation}

    # The claim controller

    def remove(self, name):
        pod = self.pods[name]
        super().remove(name)
        self.after(self.controller_delay, lambda: self._clean_up_after(pod))

    def _make_claim(self, name, entry):
        template = self.objects.get((d.DeviceTemplateFacts, "default", entry.template))
        if template and name in self.pods:
            self.put(d.DeviceClaimFacts("default", f"{name}-gpu", template.spec))
            self.change(name, device_claims=(entry._replace(claim=f"{name}-gpu"),))
            self._active[name] = None

    def _clean_up_after(self, pod):
        for entry, claim in zip(pod.device_claims, self._claims_of(pod), strict=True):
            if claim and entry.template:
                self.drop(claim)
            elif claim and claim.allocation and claim.allocation.consumers == (pod.uid,):
                self.put(replace(claim, allocation=None))
            elif claim:
                self._unreserve(claim, pod)
        self._retry_all()

    # The scheduler

    def deallocate(self, claim):
        if self.claims.get(claim.name) == claim:
            self.put(replace(claim, allocation=None))
            self._retry_all()

    def feasible(self, pod):
        plain = pod._replace(request={name: n for name, n in pod.request.items() if name != GPUS})
        return [node for node in super().feasible(plain) if self._allocation(pod, node) is not None]

    def _claims_of(self, pod):
        return [self.claims.get(entry.claim) for entry in pod.device_claims]

    def _allocation(self, pod, node):
        """The new devices of its one claim, or None if it cannot run there."""
        if not pod.device_claims:
            return []
        (claim,) = self._claims_of(pod)
        if claim is None or claim.allocation:
            return (
                []
                if claim
                and all(f"/{node}/" in each or "/network/" in each for each in claim.allocation.devices)
                else None
            )
        slices = (each for each in self.objects.values() if isinstance(each, d.SliceFacts))
        devices = [device for each in slices for device in each.devices if device.node in ("", node)]
        taken = {device for each in self.allocated().values() for device in each}
        return next(ways(claim.spec.requests, devices, taken), None)

    def _schedule_one(self):
        before = set(self._assumed)
        did = super()._schedule_one()
        for name in self._assumed.keys() - before:
            pod, node = self.pods[name], self._assumed[name]
            for claim in self._claims_of(pod):
                devices = tuple(self._allocation(pod, node))
                is_local = any("/network/" not in device for device in devices)
                reach = (
                    (NodeTerm(fields=(Requirement("metadata.name", "In", (node,)),)),) if is_local else None
                )
                allocation = claim.allocation or d.DeviceAllocation(devices, reach)
                consumers = tuple({*allocation.consumers, pod.uid})
                self.put(replace(claim, allocation=allocation._replace(consumers=consumers)))
        return did

    def _bind_answered(self, answer):
        pod = self.pods.get(answer.uid.partition("#")[0])
        if answer.refusal and pod and pod.uid == answer.uid and not pod.node_name:
            for claim in self._claims_of(pod):
                self._unreserve(claim, pod)
        super()._bind_answered(answer)

    def _unreserve(self, claim, pod):
        if allocation := claim.allocation:
            consumers = tuple(uid for uid in allocation.consumers if uid != pod.uid)
            self.put(replace(claim, allocation=allocation._replace(consumers=consumers)))
