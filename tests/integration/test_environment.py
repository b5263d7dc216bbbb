"""Output from third-party libraries, and the use of the home and temporary directories."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import run_cli

ROOT = Path(__file__).resolve().parents[2]
EVENT_LINE = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d )?(?=[a-z -]{10} \S)[a-z-]+ +\S.*")
"""An optional time, the kind of event in a column of 11 characters, and a message."""


def test_a_replay_prints_only_its_own_events(replay_result):
    _, summary, stderr = replay_result
    assert summary["retrainings"] >= 1  # A worker has imported torch.
    assert [line for line in stderr.splitlines() if not EVENT_LINE.fullmatch(line)] == []


def test_training_without_a_home_directory_prints_no_warning_and_leaves_no_file(grid_config, tmp_path):
    (temporary_directory := tmp_path / "tmp").mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": "/dev/null", "TMPDIR": str(temporary_directory), "USER": "twin"}
    # Another user could have created this path, at which torch keeps its cache by default.
    (temporary_directory / "torchinductor_twin").touch()
    process = run_cli("train", "--network", grid_config, "--runs", 2, env=environment | {"GRAPHTSC_WORKERS": "1"})
    assert [line for line in process.stderr.splitlines() if not EVENT_LINE.fullmatch(line)] == []
    assert [path.name for path in temporary_directory.iterdir()] == ["torchinductor_twin"]
    assert Path("model.safetensors").exists()


@pytest.mark.parametrize(("home_mode", "is_cached"), [(None, False), (0o777, False), (0o700, True)])
def test_a_read_only_install_caches_compiled_code_only_in_a_private_home(tmp_path, home_mode, is_cached):
    # File modes do not restrict root, so a regular file takes the place of the cache directory.
    (tmp_path / "__pycache__").touch()
    for name in ("jit.py", "simd.py"):
        shutil.copy(ROOT / "networks" / name, tmp_path)
    Path("kernel.py").write_text("from jit import jit_compile\nprint(jit_compile(lambda value: value + 1)(41))\n")
    home = tmp_path / "home"
    if home_mode:
        home.mkdir()
        home.chmod(home_mode)
    else:
        home.touch()
    process = subprocess.run([sys.executable, "kernel.py"], env={"HOME": str(home)}, capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("42\n", "")
    assert any(tmp_path.rglob("*.nbi")) == is_cached


def test_cached_code_is_discarded_when_a_module_that_it_uses_changes():
    Path("kernel.py").write_text(
        "from graphtsc.networks.jit import jit_compile\nfrom constants import STEP\n"
        "print(jit_compile(lambda value: value + STEP)(0))\n"
    )
    for step in (1, 20):
        Path("constants.py").write_text(f"STEP = {step}\n")
        assert subprocess.check_output([sys.executable, "kernel.py"], text=True) == f"{step}\n"
