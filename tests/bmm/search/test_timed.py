from pipeline.bmm.plans import PLAN
from pipeline.bmm.search.best import as_words
from pipeline.bmm.search.timed import KEPT, TIMED, place_of
from pipeline.records import zeros


def places(*changes):
    timed, plans = zeros(1, TIMED)[0], zeros(KEPT + 2, PLAN)
    for fields in changes:
        plans[0] = zeros(1, PLAN)[0]
        for name, value in fields.items():
            plans[name][0] = value
        yield place_of(timed, plans, as_words(plans), 0)


def test_a_plan_that_differs_in_any_one_field_is_new():
    changes = [{}, *({name: 1} for name in PLAN.names)]
    assert list(places(*changes, *changes)) == [(at, new) for new in (True, False) for at in range(len(changes))]


def test_plans_past_the_room_are_always_new():
    changes = [{"k_l1": length} for length in range(KEPT + 2)]
    assert list(places(*changes, changes[-1], changes[0]))[-3:] == [(KEPT, True), (KEPT, True), (0, False)]
