"""Tests the wheel in an environment that has nothing else."""

import subprocess

from conftest import ROOT


def test_the_wheel_does_the_main_job_with_numpy_alone(wheel):
    printed = subprocess.check_output([ROOT / "scripts/try-install", wheel], text=True)
    assert printed.splitlines()[-2:] == ["installed: numpy shardc", "ok"]
