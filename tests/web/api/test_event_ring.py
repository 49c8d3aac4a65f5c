from dataclasses import replace

from app.config.settings import Settings
from app.core.views import Entry, Kind
from app.model.pod import PodFacts
from app.web.observers.events import EventRing, show_event


def test_records_keep_their_ids_while_the_capacity_changes():
    settings = Settings(event_capacity=4)
    ring = EventRing(lambda: settings)

    def arrive(*numbers):
        for number in numbers:
            pod = PodFacts(f"u{number}", "ns", "p", 0.0, {"pods": 1})
            ring.note(Entry(1.0, Kind.POD_ARRIVED, app_id="app", pod=pod))

    def uids(start, count=10):
        return [show_event(*record)["referenceID"] for record in ring.take(start, count)]

    arrive(*range(6))
    assert (ring.lowest, uids(1), uids(3, 2), uids(6)) == (2, [], ["u3", "u4"], [])
    settings = replace(settings, event_capacity=2)
    arrive(6)
    assert (ring.lowest, uids(5)) == (5, ["u5", "u6"])
    settings = replace(settings, event_capacity=9)
    arrive(7, 8)
    assert (ring.lowest, uids(5)) == (5, ["u5", "u6", "u7", "u8"])
