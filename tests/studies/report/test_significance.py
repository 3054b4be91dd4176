import numpy as np
import pytest
from scipy import stats

from hetlab.studies.report.results import Estimate
from hetlab.studies.report.significance import against, holm, p_value


@pytest.mark.parametrize("trimmed", [False, True])
@pytest.mark.parametrize("sizes", [(3, 3), (3, 30), (10, 19), (30, 30)])
def test_p_values_are_scipys(sizes, trimmed):
    generator = np.random.default_rng(0)
    a, b = generator.normal(0.9, 0.01, sizes[0]), generator.normal(0.905, 0.003, sizes[1])
    expected = stats.ttest_ind(a, b, equal_var=False, trim=0.1 * trimmed).pvalue
    assert p_value(Estimate([*a], trimmed), Estimate([*b], trimmed)) == pytest.approx(expected)


def test_seeds_that_all_agree():
    assert p_value(Estimate([0.1] * 3), Estimate([0.1] * 7)) == 1
    assert p_value(Estimate([0.1] * 3), Estimate([0.2] * 3)) == 0


def test_holms_correction():
    assert holm([0.04, 0.01, 0.6, 0.03, 0.9]) == pytest.approx([0.12, 0.05, 1, 0.12, 1])


def test_a_model_as_good_as_any_is_seldom_called_worse():
    generator, marked = np.random.default_rng(0), 0
    for draw in generator.normal(size=(300, 8, 5)):
        rivals = {k: Estimate(values.tolist()) for k, values in enumerate(draw)}
        p_values = against(int(draw.mean(1).argmax()), rivals)
        marked += sum(p < 0.05 for p in p_values.values())
    assert 0 < marked / (300 * 8) < 0.05
