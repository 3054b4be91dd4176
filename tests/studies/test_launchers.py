import os
import subprocess
import sys

import pytest

from tests.support.studies import SMALL, scores, write_text

# A local Ray looks for its cloud provider's metadata service unless this file names a provider.
RAY_PROVIDER = "provider: {type: local}"
RAY_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
RAY = "++hydra.launcher.ray.init={address:local,num_cpus:1,include_dashboard:false}"


@pytest.mark.parametrize(
    ("extra", "launcher"),
    [
        ("joblib", "joblib hydra.launcher.n_jobs=2"),
        ("submitit", "submitit_local"),
        ("ray", f"ray {RAY}"),
    ],
    ids=["joblib", "submitit", "ray"],
)
def test_a_launcher_gives_the_same_study(hetlab_command, tmp_path, extra, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{extra}_launcher", reason=f"needs hetlab[{extra}]")
    write_text(tmp_path / "home/ray_bootstrap_config.yaml", RAY_PROVIDER)
    # A launcher's workers would not see a simulated card.
    grid = ["train", "-m", "model=hetgtan", *SMALL, "trainer=cpu"]
    launched = [*grid, "model.heads=1,5", *f"hydra/launcher={launcher}".split()]
    empty = {"HOME": str(tmp_path / "home"), "HETLAB_CACHE": str(tmp_path / "cache")}
    ended = subprocess.run(
        [sys.executable, "-m", "hetlab", *launched, "hydra.sweep.dir=there"],
        env=os.environ | empty | RAY_ON_LOOPBACK,
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 1
    assert "model.heads=5: failed. model.heads must be a divisor" in ended.stdout, ended.stderr
    assert list(tmp_path.glob("cache/graphs/*"))

    with pytest.raises(SystemExit, match="divisor"):
        hetlab_command(*grid, "model.heads=1,5", "hydra.sweep.dir=here")
    assert scores(tmp_path / "there") == scores(tmp_path / "here")
    assert [status for _, status, _ in scores(tmp_path / "there")] == ["done", "failed"]
    with pytest.raises(SystemExit, match="one job at a time"):
        hetlab_command("train", "experiment=efficiency", f"hydra/launcher={launcher.split()[0]}")
