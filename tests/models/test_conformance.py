import pytest

from hetlab.config.compose import CONF
from hetlab.testing import CHECKS, Candidate

# The demo's classes need the graph: a node's own features allow about 0.5.
DEMO_SCORES = {"mlp": 0.39}


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("config", sorted(CONF.glob("model/*.yaml")), ids=lambda path: path.stem)
def test_every_model_conforms(config, check):
    candidate = Candidate.from_file(config, DEMO_SCORES.get(config.stem, Candidate.demo_score))
    refusals = check(candidate)
    assert not refusals
