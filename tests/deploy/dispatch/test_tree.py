import numpy as np

from pipeline.deploy.dispatch.tree import best_trees


def test_time_lost_decides_and_not_the_count_of_wins():
    # Column 0 wins nine cases by 1 each, and loses one by 20.
    losses = np.array([[0.0, 1.0]] * 9 + [[20.0, 0.0]])
    one, two = best_trees(np.arange(10)[:, None], losses, 2, 0.0)
    assert (one.loss, [leaf.choice for leaf in one.leaves]) == (9, [1])
    assert (two.loss, [(leaf.choice, leaf.low[0], leaf.high[0]) for leaf in two.leaves]) == (0, [(0, 0, 8), (1, 9, 9)])


def test_a_leaf_must_earn_its_price_and_a_boundary_is_round():
    features, losses = np.array([[100], [200]]), np.array([[0.0, 3.0], [2.0, 0.0]])
    assert len(best_trees(features, losses, 2, 2.5)[-1].leaves) == 1
    assert [leaf.high[0] for leaf in best_trees(features, losses, 2, 1.5)[-1].leaves] == [128, 200]
