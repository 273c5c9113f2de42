"""`make cuda-check`: what can be shown of the CUDA kernels without a GPU."""

import re
from functools import cache
from pathlib import Path

import pytest
import torch
from helpers import ROOT, run, run_sanitized

from concept_io import cache_entries
from parlai_concepts.ops import _cuda

pytestmark = pytest.mark.cuda_check

HERE = Path(__file__).parent
SOURCE = _cuda.source()
KERNELS = re.findall(r"^(?:ROW_)?KERNEL\((\w+)", SOURCE, re.MULTILINE)
ARCHITECTURES = [75, 80, 86, 89, 90, 100, 120]
TYPES = ["float32", "float16", "bfloat16"]


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("PARLAI_CONCEPTS_CACHE", str(tmp_path / "cache"))


@cache
def compiled(source, dtype, architecture):
    return _cuda.compile_kernels(source, getattr(torch, dtype), architecture)


def spills(source, dtype, architecture):
    """The bytes that each kernel spills."""
    _, report = compiled(source, dtype, architecture)
    pattern = rf"properties for (\w+)_{dtype}\n.*?(\d+) bytes spill stores, (\d+) bytes spill loads"
    return {name: int(stores) + int(loads) for name, stores, loads in re.findall(pattern, report)}


def planted(old, new):
    assert SOURCE.count(old) == 1
    return SOURCE.replace(old, new)


def emulate(folder, source, dtype, *jobs):
    (folder / "cubin").write_bytes(compiled(SOURCE, dtype, 90)[0])
    (folder / "cuda.cu").write_text(source)
    defines = {
        "SOURCE": f'"{folder / "cuda.cu"}"',
        **({} if dtype == "float32" else {"NARROW": dtype}),
        "KERNELS": " ".join(f"X({name})" for name in KERNELS),
    }
    script = (HERE / "emulated.py", folder / "cubin", dtype, *jobs)
    library, checks = folder / "libcuda.so.1", "address,bounds,alignment"
    return run_sanitized(HERE / "emulator.cpp", library, defines, *script, checks=checks)


def test_every_cpu_kernel_has_a_cuda_kernel():
    cpu = (HERE.parents[1] / "parlai_concepts/ops/csrc/cpu.cpp").read_text()
    assert re.findall(r"^KERNEL\((\w+)", cpu, re.MULTILINE) == KERNELS


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_kernels_compile_without_spills(architecture, dtype):
    assert spills(SOURCE, dtype, architecture) == dict.fromkeys(KERNELS, 0)


def test_a_spill_would_be_noticed():
    starved = planted("__launch_bounds__(kLanes * warps, 32 / warps)", "__maxnreg__(24)")
    assert any(spills(starved, "float32", 90).values())


@pytest.mark.parametrize(("dtype", "bytes_"), [("float32", 16), ("bfloat16", 8)])
def test_four_columns_take_one_load(dtype, bytes_):
    from cuda.bindings import nvrtc

    program = _cuda._call(nvrtc.nvrtcCreateProgram, SOURCE.encode(), b"cuda.cu", 0, [], [])
    options = [b"-arch=compute_90", f"-DVECTOR={dtype}".encode(), b"--std=c++17"]
    _cuda._call(nvrtc.nvrtcCompileProgram, program, len(options), options)
    ptx = bytes(bytearray(_cuda._call(nvrtc.nvrtcGetPTXSize, program)))
    _cuda._call(nvrtc.nvrtcGetPTX, program, ptx)
    widest = {}
    for entry in ptx.decode().split(".entry ")[1:]:
        loads = re.findall(r"ld\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", entry)
        wide = (int(count) * int(bits) // 8 for count, bits in loads if count)
        widest[entry.partition(f"_{dtype}")[0]] = max(wide, default=0)
    over_vectors = [name for name in KERNELS if not name.startswith(("softmax", "copy", "gru"))]
    assert {name: widest[name] for name in over_vectors} == dict.fromkeys(over_vectors, bytes_)


def test_machine_code_is_compiled_once_and_never_read_damaged(monkeypatch, tmp_path):
    made = []

    def compile_kernels(text, dtype, architecture):
        made.append(architecture)
        return f"{len(text)} {dtype} {architecture}".encode(), ""

    monkeypatch.setattr(_cuda, "compile_kernels", compile_kernels)
    kinds = [(torch.float32, 90), (torch.float32, 80), (torch.bfloat16, 90)]
    first, again = ([_cuda.machine_code(*kind) for kind in kinds] for _ in range(2))
    assert first == again and len(set(first)) == len(made) == 3
    assert [entry.kind for entry in cache_entries()] == ["kernels"] * 3
    for path in tmp_path.glob("cache/kernels/*/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert _cuda.machine_code(*kinds[0]) == first[0]
    monkeypatch.setattr(_cuda, "source", lambda: "other kernels")
    assert _cuda.machine_code(*kinds[0]) == b"13 torch.float32 90"
    (tmp_path / "file").touch()
    monkeypatch.setenv("PARLAI_CONCEPTS_CACHE", str(tmp_path / "file/cache"))
    assert _cuda.machine_code(*kinds[1]) == b"13 torch.float32 80"


@pytest.mark.parametrize("dtype", TYPES)
def test_emulated_kernels_match_their_twins(tmp_path, dtype):
    result = emulate(tmp_path, SOURCE, dtype, "small", "hub")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("= d + k < dim ?", "= d + k <= dim ?", "heap-buffer-overflow"),
        (" && reinterpret_cast<Int>(vector) % sizeof(Run<VECTOR>) == 0", "", "misaligned"),
        ("column[readers[i] * longest]", "column[i * longest]", "differs from its twin"),
        ("__syncthreads();  // all weights are written", "", "differs"),
        ("__syncthreads();  // all partial sums are read", "", "differs"),
    ],
    ids=["past the end", "misaligned", "wrong row", "no barrier to read", "no barrier to reuse"],
)
def test_planted_errors_are_caught(tmp_path, old, new, report):
    result = emulate(tmp_path, planted(old, new), "float32", "small")
    assert result.returncode != 0
    assert report in result.stderr


def test_auto_tries_the_kernels_once(tmp_path):
    result = emulate(tmp_path, SOURCE, "bfloat16", "auto", "again")
    assert result.stdout == "read 2.0 native True\n" * 2, result.stderr


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("start < dim; start +=", "start < 1; start +=", "differs from its twin"),
        ("run.first += start;", "", "propagate differs from its twin"),
        ("= d + k < dim ?", "= d + k <= dim ?", "their trial crashed"),
    ],
    ids=["wrong when wide", "wrong in several parts", "a fault"],
)
def test_auto_goes_on_with_one_warning_if_a_kernel_is_wrong(tmp_path, old, new, report):
    result, *warnings = emulate(tmp_path, planted(old, new), "float32", "auto").stdout.splitlines()
    assert result == "read 2.0 native False"
    assert [report in warning for warning in warnings] == [True]


def test_every_model_keeps_its_tensors_on_a_simulated_device():
    tests = ("pytest", "-q", "--tb=short", "--show-capture=no", HERE / "test_gpu_models.py")
    result = run(*tests, cwd=ROOT, GPU_CHECK_DEVICE="simulated")
    assert result.returncode == 0 and "skipped" not in result.stdout, result.stdout[-8000:]
