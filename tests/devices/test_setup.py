"""Which torch the Makefile asks for. pip is a stand-in, so nothing is downloaded."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.processes import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has two builds")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("has_card", "failing", "arguments", "expected"),
    [
        (False, "nothing", [], ["cpu", "package"]),
        (False, "*+cpu", [], ["cpu", "cpu from the index", "package"]),
        (False, "*+cpu*", [], ["cpu", "cpu from the index", "package"]),
        (False, "nothing", ["TORCH=cuda"], ["package"]),
        (True, "nothing", [], ["package"]),
    ],
)
def test_a_machine_without_a_card_gets_the_cpu_build(
    tmp_path, has_card, failing, arguments, expected
):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    script(tmp_path / ".venv/bin/pip", f'echo "$*" >> asked; case "$*" in {failing}) exit 1; esac')
    script(tmp_path / "bin/nvidia-smi", f"exit {int(not has_card)}")
    variables = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    subprocess.run(
        ["make", "setup", "PYTHON=true", *arguments], cwd=tmp_path, env=variables, check=True
    )
    asked = [
        "package"
        if "--editable" in line
        else "cpu" * ("+cpu" in line) + " from the index" * ("--index-url" in line)
        for line in (tmp_path / "asked").read_text().splitlines()
    ]
    assert asked == expected
