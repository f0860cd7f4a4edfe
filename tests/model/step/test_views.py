from tests.support import verdict


def test_a_list_that_an_aggregate_searches_is_no_key_for_it_to_find():
    spec = "agent me. message order(From, To, Items: list of text). message ship(From, To)."
    program = "order(ann, self, Items); if count {X in Items} <= 2 then ship(self, ann) end"
    assert verdict(spec, program, "never done(ship(self, ann)), not done(order(ann, self, _))").verdict == "holds"
