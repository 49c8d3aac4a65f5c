"""What the core keeps grows with what exists, and not with what it has ever seen."""

from app.core.base.timers import HORIZON
from app.core.books import selected_labels
from app.model.constraints import Constraints, PodTerm
from tests.core.world import World, gang_of, queue, selecting

YEAR = 365 * 86400


def test_a_far_deadline_leaves_no_timer_once_its_pod_has_gone():
    world = World(queue("q")).node("n")
    world.pod("driver", 1, "q", gang=gang_of(timeout=YEAR, all=(2, 1)), group="all")
    world.run(5).change("driver", deleted_at=world.now + YEAR)
    world.settle().delete("driver")
    assert world.run(2 * HORIZON).engine.next_deadline() is None


def test_a_far_deadline_is_still_kept():
    world = World(queue("q")).node("n")
    world.pod("driver", 1, "q", gang=gang_of(timeout=3 * HORIZON, all=(2, 1)), group="all")
    assert world.run(3 * HORIZON - 5).placeholders()
    assert not world.run(10).placeholders()


def test_label_keys_and_shapes_of_pods_long_gone_are_forgotten(monkeypatch):
    def avoiding(key):
        return Constraints(anti_affinity=(PodTerm("zone", selecting(**{key: "x"}), frozenset({"default"})),))

    monkeypatch.setattr(selected_labels, "SPARE_KEYS", 5)
    world = World(queue("q")).node("n")
    world.pod("permanent", 1, "q", constraints=avoiding("permanent"))
    waitlist = world.settle().engine.state.waitlist
    for index in range(50):
        world.pod("selecting", 10, "q", constraints=avoiding(f"key-{index}"))
        world.pod("large", 10 + index, "q")
        world.settle().delete("selecting", "large")
    assert "permanent" in waitlist.selected_labels
    assert len(waitlist.selected_labels) < 12
    assert waitlist.no_room == {}
