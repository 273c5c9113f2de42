"""Runs the GPU tests and benchmarks from a bundle, without a network and without installing."""

import argparse
import lzma
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
# The machine's own packages come first; the bundle fills the gaps.
SITE = "import os, site\nsite.addsitedir(os.path.join(os.path.dirname(__file__), 'packages'))\n"
TRAINING = {
    # The warm-up has to use up the batches that the workers queue while the model starts.
    "cuda": ["--batches", "1024", "--warm-up", "100", "--steps", "200"],
    "cpu": ["--batches", "4", "--steps", "5"],
}
OPERATORS = {"cuda": ["--batch", "1024"], "cpu": ["--batch", "4", "--no-compile", "--rounds", "1"]}
STEPS = {
    "cuda": [],
    "cpu": ["--preset", "tiny", "--batch", "4", "--warm-up", "2", "--seconds", "1"],
}
BROUGHT = """
import sys
from importlib.util import find_spec

names = {"torch": "torch", "sklearn": "scikit-learn", "PIL": "pillow"}
names |= {"transformers": "transformers", "peft": "peft"}
names |= {"cuda": "cuda-bindings"} if sys.argv[1] == "cuda" else {}
if missing := [package for name, package in names.items() if not find_spec(name)]:
    sys.exit(f"error: this Python lacks {', '.join(missing)}")
if sys.argv[1] == "cuda" and not __import__("torch").cuda.is_available():
    sys.exit("error: torch finds no GPU; `make gpu-check DEVICE=cpu` rehearses without one")
"""


def commands(data: Path, device: str, out: Path) -> dict[str, list[object]]:
    shared = ["--reddit-source", data / "train.jsonl.xz", "--reddit-test", data / "test.jsonl.xz"]
    shared += ["--device", device, "--out", out]
    pytest = ["-m", "pytest", "-q", "--tb=short", "--show-capture=no", "-p", "no:cacheprovider"]
    return {
        "tests": [*pytest, "tests/cuda/test_gpu.py"],
        "models": [*pytest, "tests/cuda/test_gpu_models.py"],
        "steps": ["benchmarks/gpu_steps.py", *shared, *STEPS[device]],
        "training": ["benchmarks/training.py", *shared, *TRAINING[device]],
        "operators": ["benchmarks/operators.py", *shared, *OPERATORS[device]],
        "decoding": ["benchmarks/decoding.py", *shared, "--rounds", "1"],
    }


def run(command: list[object], environment: dict[str, str], log: Path, seconds: float) -> bool:
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-u", *map(str, command)],
            cwd=ROOT,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            return process.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            print("Out of time; run this part alone with --only.", file=output)
            return False
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def unpack(bundle: Path, folder: Path) -> None:
    """The packages, with the checkout's models and data, and a mirror that holds the graph."""
    with tarfile.open(bundle / "packages.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for name in ("zoo/models", "kg/data"):
        (folder / "packages" / name).symlink_to(ROOT.absolute() / name)
    (folder / "sitecustomize.py").write_text(SITE)
    (folder / "mirror").mkdir()
    for path in bundle.glob("data/*.tsv.xz"):
        (folder / "mirror" / path.stem).write_bytes(lzma.decompress(path.read_bytes()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--out", type=Path, default=Path("run/gpu"))
    parser.add_argument("--only", nargs="+", choices=list(commands(Path(), "cpu", Path())))
    parser.add_argument("--seconds", type=int, default=1500, help="The limit for all parts.")
    args = parser.parse_args()
    began, data, out = time.monotonic(), args.bundle.absolute() / "data", args.out.absolute()
    if not (args.bundle / "packages.tar.xz").is_file():
        sys.exit(f"error: {args.bundle}: no bundle; run `make gpu-bundle` where there is a network")
    if subprocess.run([sys.executable, "-c", BROUGHT, args.device]).returncode:
        sys.exit(1)
    out.mkdir(parents=True, exist_ok=True)
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        unpack(args.bundle, Path(folder))
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([folder, str(ROOT / "benchmarks")]),
            "PYTHONSAFEPATH": "1",  # or the checkout, which has no built kernels, would come first
            "HF_HUB_OFFLINE": "1",
            "PARLAI_CONCEPTS_MIRROR": f"{folder}/mirror",
            "PARLAI_CONCEPTS_CACHE": f"{folder}/cache",
            "PARLAI_DATAPATH": f"{folder}/data",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "GPU_CHECK_DEVICE": args.device,
        }
        for name, command in commands(data, args.device, out).items():
            if not args.only or name in args.only:
                print(f"== {name}, from {time.monotonic() - began:.0f} s", flush=True)
                left = max(0, args.seconds - (time.monotonic() - began))
                if not run(command, environment, out / f"{name}.log", left):
                    failed.append(name)
                print((out / f"{name}.log").read_text()[-2500:], flush=True)
    print(f"Took {time.monotonic() - began:.0f} s. The logs are in {out}.")
    sys.exit(f"error: failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
