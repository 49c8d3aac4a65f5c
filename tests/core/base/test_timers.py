from app.core.base.timers import Timers


def fire_all(timers, now):
    while timers.fire_one(now):
        pass


def test_timers_and_alarms_fire_in_the_order_of_their_times_then_of_their_setting():
    timers, calls = Timers(), []
    timers.by(2, calls.append, "b")
    timers.at(2, calls.append, "c")
    timers.by(2, calls.append, "d")
    timers.at(1, calls.append, "a")
    timers.at(3, calls.append, "later")
    fire_all(timers, 2)
    assert (calls, timers.next_deadline) == (list("abcd"), 3)


def test_an_alarm_rings_once_at_its_earliest_time_and_leaves_nothing_behind():
    timers, calls = Timers(), []
    for when in (1e9, 5, 7):
        timers.by(when, calls.append, "a")
    assert timers.next_deadline == 5
    fire_all(timers, 5)
    assert (calls, timers.next_deadline) == (["a"], None)


def test_a_cancelled_alarm_does_not_ring():
    timers, calls = Timers(), []
    timers.by(1, calls.append, "a")
    timers.by(2, calls.append, "b")
    timers.cancel(calls.append, "a")
    assert timers.next_deadline == 2
    fire_all(timers, 9)
    assert calls == ["b"]
