"""Installs a wheel into a new environment that borrows this one's libraries, and runs the demo from there."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path


def main(wheel):
    scratch = wheel.parent
    venv.create(scratch / "env")
    python = scratch / "env" / "bin" / "python"
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", wheel], check=True)
    # A path in a .pth file is searched, but its own .pth files are not run, so the editable checkout stays unseen.
    site = next((scratch / "env" / "lib").glob("python*/site-packages"))
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    work = scratch / "work"
    work.mkdir()
    where = subprocess.check_output([python, "-c", "import pipeline.sql; print(pipeline.sql.__file__)"], cwd=work)
    assert Path(where.decode().strip()).is_relative_to(site), where
    for arguments in (["sweep", "demo"], ["report", "-o", "report.html"]):
        subprocess.run([python.with_name("npupipe"), *arguments], cwd=work, check=True, stdout=subprocess.DEVNULL)
    assert list(work.rglob("result_recommend.csv"))
    print(f"{wheel.name} runs the demo outside the checkout")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
