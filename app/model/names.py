"""The labels, annotations and gate that Usher reads and writes. They are public: never rename one."""

YUNIKORN_SCHEDULER = "yunikorn"
DEFAULT_SCHEDULER = "default-scheduler"
VOLCANO_SCHEDULER = "volcano"
DEFAULT_SCHEDULER_NAMES = (DEFAULT_SCHEDULER, YUNIKORN_SCHEDULER)

APP_ID = "yunikorn.apache.org/app-id"
QUEUE = "yunikorn.apache.org/queue"
USER_INFO = "yunikorn.apache.org/user.info"
TASK_GROUPS = "yunikorn.apache.org/task-groups"
TASK_GROUP_NAME = "yunikorn.apache.org/task-group-name"
GANG_PARAMETERS = "yunikorn.apache.org/schedulingPolicyParameters"
ALLOW_PREEMPTION = "yunikorn.apache.org/allow-preemption"
PLACEHOLDER = "internal.yunikorn.apache.org/placeholder"

GANG = "scheduling.kube-usher/gang"  # "true", "false" or a number of members
RUN_TIME = "scheduling.kube-usher/run-time"
REQUIRED_TOPOLOGY = "scheduling.kube-usher/required-topology"  # a level of the partition's `topology`
PREFERRED_TOPOLOGY = "scheduling.kube-usher/preferred-topology"
PRIORITY = "scheduling.kube-usher/priority"  # within the pod's own leaf

GATE = "kube-usher/quota"
OWN_LABEL = ("app.kubernetes.io/name", "usher")  # on the pods that Usher runs in

# Written with the Binding, so that a restart charges the same account. See `Receipt`.
CHARGED_QUEUE = "kube-usher/queue"
CHARGED_APPLICATION = "kube-usher/application"
CHARGED_USER = "kube-usher/user"  # JSON, shaped like USER_INFO
SUBMITTED = "kube-usher/submitted"  # Unix seconds
ORIGINATOR = "kube-usher/originator"  # "true" on the application's first pod, else "false"
BACKFILLED_FOR = "kube-usher/backfilled-for"  # the run time, in seconds, on which it passed a reservation

GANG_DEADLINE = "kube-usher/gang-deadline"  # Unix seconds
GANG_OUTCOME = "kube-usher/gang-outcome"  # a `GangOutcome`
GANG_EVICTED = "kube-usher/gang-evicted"  # on the member that goes last: the cause, and how many ran
# Written with the Binding of a member whose own annotations say otherwise, or nothing.
GANG_REQUIRED_TOPOLOGY = "kube-usher/gang-required-topology"
GANG_PREFERRED_TOPOLOGY = "kube-usher/gang-preferred-topology"
KEPT_DEVICES = "kube-usher/devices"  # of a placeholder, by class: `gpu.example.com=2`
WAKE = "kube-usher/wake"  # changes each time the scheduler should try the pod again
FENCE = "kube-usher/fence"  # changes to void a Binding that may still be on its way

# Starts every refusal given to the scheduler, which copies it into the pod's PodScheduled condition.
REFUSAL_PREFIX = "Usher: "
# Starts that condition where Usher writes it itself, on a gated pod.
GATED_PREFIX = "Usher keeps it gated: "
ADMISSION_NAME = "usher-admission"
