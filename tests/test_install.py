import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import HERE, ROOT, copy_source, summary

SOURCE = ["rondel", "envs", "algos", "cluster", "scripts"]


def test_the_wheel_trains_beside_a_users_own_envs_module(tmp_path):
    for name in SOURCE:
        copy_source(name, Path("source", name), symlinks=True)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "source"], check=True)
    (wheel,) = Path("source/dist").glob("*.whl")
    site = tmp_path / "site"
    shutil.unpack_archive(wheel, site, "zip")
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} == {"rondel"}
    wanted = {
        path.relative_to(ROOT)
        for name in SOURCE[1:]
        for path in (ROOT / name).rglob("*")
        if path.suffix in (".py", ".yaml") and "deploy" not in path.parts
    }
    assert not [path for path in wanted if not (site / "rondel" / path).exists()]

    shutil.copy(HERE / "modules" / "probes.py", "envs.py")
    program = f"import rondel as r; assert r.__file__.startswith({str(site)!r}); "
    program += "import rondel.__main__"
    train = [
        "train",
        "--env",
        "envs:Counter-v0",
        "--steps",
        "500",
        "--workers",
        "1",
        "--out",
        "run",
    ]
    subprocess.run(
        [sys.executable, "-P", "-c", program, *train], env={"PYTHONPATH": site}, check=True
    )
    assert summary("run")["last_eval_return"] == 3
