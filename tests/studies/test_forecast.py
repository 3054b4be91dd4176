from pathlib import Path

import pytest

from hetlab.studies.forecast import Workload, seconds_needed


def work(model, dataset, layers, hidden=64):
    settings = {"model": {"name": model, "layers": layers}, "dataset": {"name": dataset}}
    return Workload.of(Path(f"{model}_{dataset}_{layers}_{hidden}"), settings)


FINISHED = {
    work("gcn", "acm", 2): 2,
    work("gcn", "acm", 2, hidden=256): 6,
    work("gcn", "dblp", 4): 24,
    work("hgt", "dblp", 1): 30,
}


@pytest.mark.parametrize(
    ("missing", "seconds"),
    [
        pytest.param(work("gcn", "acm", 2), 2, id="the same job"),
        pytest.param(work("gcn", "acm", 20), 40, id="ten times as deep"),
        pytest.param(work("gcn", "acm", "auto"), 4, id="of unknown depth"),
        pytest.param(work("hgt", "acm", 5), 150, id="the model on other data"),
        pytest.param(work("gat", "dblp", 2), 36, id="other models on the data"),
        pytest.param(work("gat", "imdb", 1), 10, id="nothing alike"),
    ],
)
def test_a_seed_takes_as_long_as_its_closest_kin(missing, seconds):
    assert seconds_needed({missing: 3}, FINISHED) == pytest.approx(3 * seconds)
