import os
import re
import subprocess
import sys
from pathlib import Path

from tests.runs.support import ROOT, environment


def test_the_commands_that_download_nothing_work_when_pasted_in_order(tmp_path):
    offline = (ROOT / "README.md").read_text("utf-8").partition("These download")[0]
    commands = [line for line in re.findall(r"^    (.+)", offline, re.MULTILINE) if "pip install" not in line]
    assert len(commands) >= 7
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = ["bash", "-euo", "pipefail", "-c", "\n".join(commands)]
    done = subprocess.run(
        script, cwd=tmp_path, env=environment() | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "pairs.csv").read_text().startswith("source,target\n")
