import pytest

from app.kube import decode
from app.kube.decode import devices
from app.model import devices as d
from app.model import names
from app.sandbox import build
from tests.core.devices.device_world import DECODERS
from tests.e2e.harness.devices import GPU, GPUS, Manifests, model_is, option
from tests.kube.decode.test_fuzz import ODD_VALUES, conforms, field_types, paths, replaced

RESULT = {"driver": GPU, "pool": "n", "device": "gpu-0"}
STATUS = {
    "allocation": {"devices": {"results": [RESULT, RESULT | {"device": "gpu-1", "adminAccess": True}]}},
    "reservedFor": [{"uid": "pod"}],
}


def objects(version):
    manifests = Manifests(version)
    requests = option(2, model_is("t4")), [option("All"), option()]
    return [
        manifests.device_class(extendedResourceName="example.com/gpu"),
        manifests.slice("n", ["t4"]),
        manifests.claim("c", *requests, constraints=[{"matchAttribute": "a/b"}]) | {"status": STATUS},
        manifests.template("t", *requests),
    ]


def test_the_older_api_gives_the_same_facts():
    old, new = ([DECODERS[each["kind"]](each) for each in objects(version)] for version in ("v1beta1", "v1"))
    assert old == new
    _, published, claim, template = new
    assert published.devices[0].attributes == {f"{GPU}/model": "t4", f"{GPU}/numa": 0}
    assert claim.allocation == d.DeviceAllocation((published.devices[0].id,), None, ("pod",), False)
    assert claim.spec.charge() == template.spec.charge() == {GPUS: 34}


def test_each_device_may_have_a_node_of_its_own():
    published = Manifests().slice("", ["t4"], nodeName="n")
    published["spec"]["perDeviceNodeSelection"] = published["spec"].pop("allNodes")
    assert devices.decode_slice(published).devices[0].node == "n"


@pytest.mark.parametrize("manifest", objects("v1"), ids=lambda manifest: manifest["kind"])
def test_an_odd_value_in_any_field_is_refused_or_decodes_to_the_declared_types(manifest):
    decoder = DECODERS[manifest["kind"]]
    for path in paths(manifest):
        for odd in ODD_VALUES:
            try:
                facts = decoder(replaced(manifest, path, odd))
            except decode.DecodeError:
                continue
            assert conforms(facts, field_types(decoder)["return"]), (path, odd)


def test_a_pods_claims_are_named_by_its_spec_or_its_status():
    entries = [{"name": name, "resourceClaimTemplateName": "t"} for name in ("made", "unmade", "needless")]
    statuses = [{"name": "made", "resourceClaimName": "p-made"}, {"name": "needless"}]
    pod = build.pod("p", resourceClaims=[*entries, {"name": "ours", "resourceClaimName": "c"}])
    assert decode.decode_pod(pod | {"status": {"resourceClaimStatuses": statuses}}).device_claims == (
        d.PodClaim("made", "p-made", "t"),
        d.PodClaim("unmade", "", "t"),
        d.PodClaim("ours", "c"),
    )


def test_too_many_claims_are_past_a_limit():
    pod = build.pod("p", resourceClaims=[{"name": f"c{i}", "resourceClaimName": "c"} for i in range(33)])
    assert decode.decode_pod(pod).past_limit.what == "device claims"


@pytest.mark.parametrize(("placeholder", "kept"), [("true", 2), ("false", None)])
def test_only_a_placeholder_keeps_devices_by_its_annotation(placeholder, kept):
    annotations = {
        names.PLACEHOLDER: placeholder,
        names.TASK_GROUP_NAME: "w",
        names.KEPT_DEVICES: f"{GPU}=2,odd,x=-1",
    }
    assert decode.decode_pod(build.pod("p", annotations=annotations)).request.get(GPUS) == kept
