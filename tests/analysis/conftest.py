import pytest

import hetlab
from tests.support.planted import write_planted


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Two seeds of the default model on the planted tables, with a report."""
    folder = tmp_path_factory.mktemp("planted")
    return hetlab.fit(write_planted(folder / "data"), runs=2, max_epochs=50, out=folder / "run")
