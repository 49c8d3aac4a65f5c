"""The ratio of GPU-hours that weights of 1 and 3 give, and what a very busy history is merged to.

Run it with `python -m tests.bench.fair_share`. It prints the figures of docs/fairness.md.
"""

import random
import time

from app.model.memory import Memory, RecentUse
from app.web.observers.usage_format import pack
from app.web.observers.usage_table import DAY, KEPT_DAYS, Payer, UsageTable
from tests.core.scenes import finish
from tests.simulator.contests import CONTESTS, ratio

HALFLIVES = ("6h", "24h", "7d")
SCALES = {"cpu": 8000, "memory": 2**35, "nvidia.com/gpu": 4, "pods": 3}


def weights():
    print(
        f"| Jobs of the light and the heavy queue | {' | '.join(HALFLIVES)} |\n|---|{'---|' * len(HALFLIVES)}"
    )
    for name, contest in CONTESTS.items():
        ratios = (f"{ratio(contest, 480, halflife):.2f}" for halflife in HALFLIVES)
        print(f"| {name} | {' | '.join(ratios)} |", flush=True)


def history(queues=1000, users=10_000):
    rng, now = random.Random(0), 20_000.5 * DAY
    table, uses = UsageTable(0, now), []
    for user in range(users):
        payer = Payer(f"root.team-{user % queues}", f"{rng.getrandbits(48):x}@example.com")
        for day in range(20_000 - KEPT_DAYS, 20_001):
            charge = {name: scale * rng.random() for name, scale in SCALES.items()}
            table.add(payer, charge, day * DAY, day * DAY + 3600)
        uses.append(RecentUse(*payer, now, DAY, charge))
    for save in ("first", "next"):
        began = time.process_time()
        size = len(finish(pack(table, Memory(now, tuple(uses)))))
        print(f"The {save} save: {size:,} bytes, {time.process_time() - began:.1f} s of processor time")
    print(*finish(table.merges()), sep="\n")


if __name__ == "__main__":
    history()
    weights()
