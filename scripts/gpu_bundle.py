"""Gathers what `gpu_check.py` needs on a machine without a network.

That machine brings this checkout, torch, NumPy, scikit-learn, Pillow, transformers and peft.
"""

import argparse
import json
import lzma
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from fnmatch import fnmatch
from pathlib import Path

from parlai.core.params import ParlaiParser

from concept_io import atomic_folder, fetch
from kg._sources import CONCEPTNET
from tasks.reddit_teacher import RedditTeacher

ROOT = Path(__file__).parent.parent
MARKER = "bundle.txt"
MOST_BYTES = 20_000_000
PYTHON = "3.12"
# pip builds the first kind here; they hold no code for one version of Python.
BUILT = [str(ROOT), "parlai==1.7.2", "iopath"]
DOWNLOADED = ["filelock", "hypothesis", "phonenumberslite", "platformdirs", "portalocker", "pytest",
              "python-dateutil", "rapidfuzz", "requests", "setuptools<81", "textblob",
              "tqdm"]  # fmt: skip
# The checkout or the machine has these, or nothing needs them. rapidfuzz works without its C++.
LEFT_OUT = ["kg/data/*", "joblib*", "regex*", "projects/*", "nltk/test/*", "*/sboms/*",
            "rapidfuzz/*.so"]  # fmt: skip
SAMPLE_SIZES = {"train": 50_000, "test": 2_000}


def gather_wheels(folder: Path) -> None:
    pip = [sys.executable, "-m", "pip", "--quiet"]
    without_zoo = ["--config-settings", "wheel.exclude=zoo/models/**"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", *without_zoo, "-w", str(folder), *BUILT], check=True
    )
    wanted = ["--only-binary", ":all:", "--python-version", PYTHON, *DOWNLOADED]
    subprocess.run([*pip, "download", "-d", str(folder), *wanted], check=True)


def pack_packages(path: Path) -> None:
    """One archive is smaller than the wheels."""
    with tempfile.TemporaryDirectory() as name, tarfile.open(path, "w:xz", preset=3) as archive:
        gather_wheels(wheels := Path(name, "wheels"))
        for wheel in wheels.glob("*.whl"):
            with zipfile.ZipFile(wheel) as packed:
                names = packed.namelist()
                needed = [n for n in names if not any(fnmatch(n, out) for out in LEFT_OUT)]
                packed.extractall(Path(name, "packages"), needed)
        archive.add(Path(name, "packages"), "packages")


def write_sample(folder: Path, source: str, test: str) -> None:
    flags = ["-t", "reddit_conceptnet", "--reddit-linked-by", "conceptnet"]
    flags += ["--reddit-source", source, "--reddit-test", test]
    for split, size in SAMPLE_SIZES.items():
        shelf = RedditTeacher(ParlaiParser().parse_args([*flags, "-dt", split])).data.shelf
        with lzma.open(folder / f"{split}.jsonl.xz", "wt", preset=6) as file:
            for post, response in map(shelf.__getitem__, range(min(size, len(shelf)))):
                print(json.dumps({"post": post.split(), "response": response.split()}), file=file)
    (folder / f"{CONCEPTNET.name}.xz").write_bytes(lzma.compress(fetch(CONCEPTNET).read_bytes()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--reddit-source", required=True)
    parser.add_argument("--reddit-test", required=True)
    args = parser.parse_args()
    with atomic_folder(args.bundle, MARKER) as draft:
        (draft / MARKER).write_text("Made by `make gpu-bundle`, for `make gpu-check`.\n")
        (draft / "data").mkdir()
        write_sample(draft / "data", args.reddit_source, args.reddit_test)
        pack_packages(draft / "packages.tar.xz")
        size = sum(path.stat().st_size for path in draft.rglob("*"))
        if size > MOST_BYTES:
            sys.exit(f"error: the bundle would take {size / 1e6:.1f} MB, which is over its limit")
    print(f"{args.bundle}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
