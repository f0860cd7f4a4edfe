import pytest

from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import Substitution, Sum, Symbol, at_most, both, equal, negate
from planner.model.logic.places import Place, summed
from planner.model.logic.quantifiers import Relation, exists


def test_a_quantifier_that_comes_in_with_a_relations_definition_is_not_captured():
    column, key, row = [Symbol(n, "int", "") for n in range(3)]
    relation = Relation(3, [column])
    has_large = exists([row], both(relation(Sum.of(row)), at_most(Sum.of(5), Sum.of(row))))
    only_key_unless_large = both(equal(Sum.of(column), Sum.of(key)), negate(has_large))
    afterwards = Substitution({relation: only_key_unless_large}).guard(has_large)

    def truth(old_row, new_key):
        old = equal(Sum.of(column), Sum.of(old_row))
        return Substitution({relation: old, key: Sum.of(new_key)}).guard(afterwards)

    assert [truth(1, 7), truth(9, 7), truth(1, 2)] == [True, False, False]


def test_a_relation_is_not_taken_for_a_number_in_a_sum_over_places():
    column, size = [Symbol(n, "int", "") for n in range(2)]
    relation, place = Relation(2, [column]), Place(3, Sum.of(size))
    with pytest.raises(Undecided, match="piles up"):
        summed(place, both(place.exists, relation(Sum.of(place))), Sum.of(1))
