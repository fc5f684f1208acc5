"""Packs all the Python that the lab runs into one archive: the wheels, the package, and its engine as WebAssembly.

`make book` runs it, as `python -m scripts.pack_lab WHEELS_FOLDER ARCHIVE`.
"""

import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import yaml

import lambdalab
from lambdalab import engine
from lambdalab.engine.runtime import side_module

ROOT = Path(lambdalab.__file__).parents[1]
UNUSED_FOLDERS = {"test", "tests", "testing", "f2py", "bin", "include", "_examples", "v1", "__pycache__"}


def is_needed(path: Path) -> bool:
    """Code, licences, time zones, and the package's own stubs and tables."""
    is_own = path.parts[0] == "lambdalab" and path.suffix in (".pyi", ".css", ".toml")
    is_used = path.suffix in (".py", ".so") or is_own or path.parts[0] == "tzdata"
    return (is_used and not UNUSED_FOLDERS & {*path.parts}) or path.parts[0].endswith(".dist-info")


def pack(wheels: Path, archive: Path) -> None:
    compiled = engine.as_webassembly()
    # PyYAML has no wheel for Pyodide, but works without its compiled part. So it is taken from this environment.
    installed = Path(yaml.__file__).parents[1]
    patterns = [(wheels, "*/**/*"), (wheels, "*.py"), (installed, "yaml/*.py"), (installed, "pyyaml-*/licenses/*")]
    patterns += [(ROOT, "lambdalab/**/*"), (ROOT / "book" / "_lab" / "python", "*.py")]
    archive.parent.mkdir(parents=True, exist_ok=True)
    with ZipFile(archive, "w", ZIP_DEFLATED, strict_timestamps=False) as packed:
        packed.writestr(side_module.PATH.relative_to(ROOT).as_posix(), compiled)
        for root, pattern in patterns:
            for path in sorted(root.glob(pattern)):
                if path.is_file() and is_needed(path.relative_to(root)):
                    packed.write(path, path.relative_to(root))


if __name__ == "__main__":
    pack(*map(Path, sys.argv[1:]))
