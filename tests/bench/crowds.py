"""Tenants that are large in number: of applications, shapes, selectors and budgets. Each takes a `Trial`."""

from app.kube.decode import decode_budget, decode_daemon_set, decode_pod
from app.model import names
from app.model.instructions import Evict
from app.sandbox import build
from tests.bench import odd_pods
from tests.bench.odd_pods import absent, among, odd_pod, shunning, term
from tests.bench.workloads import NODE_CORES, gang
from tests.e2e.harness.usher import queue

WAITING, BOUND, DISTINCT = 10_000, 50_000, 2000


def applications(trial):
    """Each pod is one, and few may run at once."""
    trial.start(queue("odd", maxapplications=5), queue("plain"))
    _flood(trial, WAITING, lambda index: {})
    trial.delete(next(pod for pod in trial.pods.values() if pod.node_name))
    trial.carry_on()


def shapes(trial):
    """No two ask for the same, and none fits. Then a pod ends, a node goes, and the queues are reloaded."""
    _flood(trial, WAITING, lambda index: {"cpu": NODE_CORES + 1, "memory": f"{1 + index}Ki"})
    trial.plain_pod()
    trial.delete(next(pod for pod in trial.pods.values() if pod.node_name))
    trial.step("a node's end", trial.engine.gone, trial.nodes.pop(), trial.now)
    trial.plain_pod()
    trial.settle(20)
    trial.step("a reload", trial.engine.configure, trial.engine.state.partition, trial.now)
    trial.carry_on()


def selector_keys(trial):
    """Each newcomer selects by a label that none has before, while many pods wait."""
    _flood(trial, WAITING, lambda index: {"cpu": NODE_CORES + 1, "app": "large"})
    for index in range(trial.scaled(DISTINCT // 4)):
        trial.submit(odd_pod(f"key-{index}", **shunning(term(among(f"key-{index}", ["x"])))))
        trial.work()
    trial.carry_on()


def first_selector(trial):
    """The first to select by a label that every pod has: in one value, in any value, and in all but one."""
    _fill(trial, BOUND, lambda index: {"app": "web", "index": str(index)})
    for number, requirement in enumerate(
        [among("app", ["web"]), among("index", ["7"]), among("index", ["7"], "NotIn")]
    ):
        trial.submit(odd_pod(f"first-{number}", **shunning(term(requirement))))
        trial.plain_pod()
        trial.settle(2)
    assert trial.pods["first-1"].node_name
    trial.carry_on()


def wide_selectors(trial):
    """Many selectors, no two alike, that each cover every pod in the cluster."""
    _fill(trial, BOUND // 5, lambda index: {"app": "web"})
    _flood(trial, DISTINCT // 10, _shunning_everyone)
    trial.settle(20)
    trial.carry_on()


def label_sets(trial):
    """No two bound pods have the same label keys."""
    _fill(trial, BOUND // 2, lambda index: {f"key-{index}": "x"})
    _flood(trial, 20, _shunning_everyone)
    trial.carry_on()


def bound_terms(trial):
    """Bound pods' terms, no two alike, that must be tested against every other tenant's pods."""
    _flood(
        trial,
        DISTINCT * 5,
        lambda index: {"node": trial.names[index % (len(trial.names) // 2)], **_shunning_everyone(index)},
    )
    trial.carry_on()


def gang_beside_selectors(trial):
    """Another tenant's gang is tried among wide selectors, of waiting pods and of bound ones."""
    _flood(
        trial,
        DISTINCT,
        lambda index: (
            _shunning_everyone(index) | ({"node": trial.names[0]} if index % 2 else {"cpu": NODE_CORES + 1})
        ),
    )
    size = trial.scaled(200, 2)
    for index in range(size):
        member = gang(index, 1, size)
        member["metadata"]["labels"] |= {names.QUEUE: "root.plain", "index": str(index)}
        trial.submit(member)
    trial.carry_on()
    assert trial.pods["pod-0"].node_name


def bound_resource_names(trial):
    """Bound pods, each with names of its own."""

    def options(index):
        return {"node": trial.names[index % len(trial.names)], **odd_pods.resource_names(100, f"m{index}")}

    _flood(trial, DISTINCT, options)
    trial.submit(odd_pod("one-more"))
    trial.carry_on()


def budgets(trial):
    """A pod with as many terms as it may have preempts on a full node, among very many budgets."""
    guaranteed = queue("plain", guaranteed=NODE_CORES * 2, properties={"preemption.delay": "1s"})
    trial.start(queue("odd"), guaranteed)
    for index in range(trial.scaled(DISTINCT * 5)):
        size = 1000 if index % 1000 == 1 else 3
        unmet = [*(absent(f"key-{index}-{i}") for i in range(size)), among("app", ["web"], "NotIn")]
        spec = {"selector": {"matchExpressions": unmet}}
        trial.put(decode_budget, build.manifest("PodDisruptionBudget", f"b{index}", "default", spec=spec))
    for index in range(100):
        victim = odd_pod(f"victim-{index}", "320m", node=trial.names[0], labels={"app": "web"})
        trial.submit(victim | {"status": {"phase": "Running"}})
    terms = (term(*(absent(f"k{i}-{j}") for j in range(4)), among("app", ["web"])) for i in range(20))
    here = {build.HOSTNAME: trial.names[0]}
    trial.submit(odd_pod("preemptor", 1, queue="root.plain", nodeSelector=here, **shunning(*terms)))
    trial.settle(5)
    trial.engine.caught_up(trial.now, trial.now)
    trial.settle(5)
    assert any(isinstance(instruction, Evict) for instruction in trial.instructions)
    trial.plain_pod()


def daemon_set_selector(trial):
    """Many pods name a DaemonSet that comes later, with as long a selector as Usher reads."""
    owner = {"ownerReferences": [{"kind": "DaemonSet", "uid": "daemons"}]}
    for index in range(trial.scaled(WAITING)):
        pod = odd_pod(f"daemon-{index}", "1m", node=trial.names[index % len(trial.names)])
        trial.submit(pod | {"metadata": pod["metadata"] | owner})
    spec = {"selector": {"matchExpressions": [absent(f"key-{i}") for i in range(100)]}}
    trial.put(decode_daemon_set, build.manifest("DaemonSet", "daemons", "default", spec=spec))
    trial.carry_on()


def _shunning_everyone(index):
    return shunning(term(absent(f"key-{index}"), namespaceSelector={}))


def _flood(trial, count, options):
    for index in range(trial.scaled(count, 10)):
        trial.submit(odd_pod(f"odd-{index}", **options(index)))
        if index % 100 == 0:
            trial.work()
    trial.settle()


def _fill(trial, count, labels):
    """Bound pods in no queue, on all nodes but the last. They are not on the clock."""
    template = decode_pod(build.pod("", "1m", scheduler="default-scheduler"))
    for index in range(trial.scaled(count)):
        name, node = f"bound-{index}", trial.names[index % (len(trial.names) - 1)]
        pod = trial.pods[name] = template._replace(uid=name, name=name, node_name=node, labels=labels(index))
        trial.engine.pod_seen(pod, trial.now)


TRIALS = (
    applications,
    shapes,
    selector_keys,
    first_selector,
    wide_selectors,
    label_sets,
    bound_terms,
    gang_beside_selectors,
    bound_resource_names,
    budgets,
    daemon_set_selector,
)
