"""Data-parallel training: NCCL on GPUs and gloo on CPUs."""

import atexit
import os
import pickle
import re
import socket
import struct
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed as dist
from torch import multiprocessing

from concept_io import InputError, StrPath, atomic_file

_PATIENCE = timedelta(days=7)  # for a process that surveys a corpus; a death is noticed at once
_DEALT = 8  # items that a process gets at a time
_INTERFACE_ADDRESS = 0x8915  # Linux's SIOCGIFADDR
_LOST = re.compile(r"gloo.*(Connection (closed|reset) by peer|Broken pipe|Timed out)", re.DOTALL)

T = TypeVar("T")
R = TypeVar("R")


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def local_rank() -> int:
    """This process's number on its machine, which is also its GPU's."""
    return int(os.environ.get("LOCAL_RANK", 0))


def join_processes(on_gpu: bool) -> None:
    """Join the group that `torchrun` describes, if any."""
    if not is_distributed() and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        several = os.environ.get("LOCAL_WORLD_SIZE") != os.environ["WORLD_SIZE"]
        if several and (interface := _interface_towards(os.environ.get("MASTER_ADDR", ""))):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        _start(on_gpu)


def _interface_towards(host: str) -> str | None:
    """gloo would offer the address of this machine's name, which is often that of loopback."""
    if sys.platform != "linux":
        return None
    import fcntl

    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as route:
        route.connect((host, 1))  # this only asks the routing table
        own = socket.inet_aton(route.getsockname()[0])
        for _, name in socket.if_nameindex() if own[0] != 127 else ():
            with suppress(OSError):  # it has no address
                request = struct.pack("40s", name.encode())
                if fcntl.ioctl(route, _INTERFACE_ADDRESS, request)[20:24] == own:
                    return name
    return None


def lost_process(error: BaseException) -> str | None:
    """What to tell the user, if `error` only says that another process has gone."""
    if isinstance(error, RuntimeError) and _LOST.search(str(error)):
        return "another process has stopped. The same command resumes from the last checkpoint."
    return None


def _start(on_gpu: bool, **rendezvous: Any) -> None:
    if on_gpu:
        _check_gpus(local_rank() + 1)
        torch.cuda.set_device(local_rank())
    dist.init_process_group("nccl" if on_gpu else "gloo", **rendezvous)
    atexit.register(_leave)


def _leave() -> None:
    if dist.is_initialized():
        _object_group.cache_clear()
        dist.destroy_process_group()


def _check_gpus(needed: int) -> None:
    if needed > (found := torch.cuda.device_count()):
        raise InputError(f"each process needs a GPU of its own, and there are {found}")


@cache
def _object_group() -> Any:
    return dist.new_group(backend="gloo", timeout=_PATIENCE)


def all_gather(data: object) -> list[Any]:
    if not is_distributed():
        return [data]
    gathered: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(gathered, data, group=_object_group())
    return gathered


def wait_for_all() -> None:
    all_gather(None)


def _place() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return (dist.get_rank(), dist.get_world_size()) if is_distributed() else (0, 1)


@contextmanager
def primary_first() -> Iterator[bool]:
    """The other processes enter the block when the primary has left it. True for the primary."""
    primary = _place()[0] == 0
    if not primary:
        wait_for_all()
    yield primary
    if primary:
        wait_for_all()


def check_shared(model_file: StrPath) -> None:
    """Only the primary writes a run's files, and all processes read them."""
    if not is_distributed():
        return
    path, seen = Path(f"{model_file}.shared"), uuid.uuid4().hex
    with primary_first() as primary:
        if primary:
            with atomic_file(path) as draft:
                draft.write_text(seen)
        else:
            with suppress(OSError):
                os.listdir(path.parent)  # makes a network file system look again
                seen = path.read_text()
    first, *others = all_gather(seen)
    if primary:
        path.unlink()
    if apart := [rank for rank, found in enumerate(others, 1) if found != first]:
        cause = f"process {apart[0]} does not see what process 0 writes here"
        raise InputError(
            f"{cause}; put --model-file in a folder that all machines mount", path.parent
        )


@contextmanager
def helping(work: Callable[[Any], object]) -> Iterator[bool]:
    """True for the primary. The others do the `work` that it deals, until it leaves the block."""
    if primary := _place()[0] == 0:
        yield primary
        all_gather(None)
    else:
        while (items := all_gather(None)[0]) is not None:
            _do_share(work, items)
        yield primary


def dealt(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map`, for the primary. Any other processes must be `helping`, with the same `work`."""
    if (world := _place()[1]) == 1:
        yield from map(work, items)
        return
    for start in range(0, len(items), _DEALT * world):
        some = all_gather(items[start : start + _DEALT * world])[0]
        results = _do_share(work, some)
        yield from (results[number % world][number // world] for number in range(len(some)))


def _do_share(work: Callable[[T], R], items: Sequence[T]) -> list[list[R]]:
    rank, world = _place()
    return all_gather(list(map(work, items[rank::world])))


def spawn_processes(work: Callable[[], object], world: int, on_gpu: bool) -> Any:
    """The first one's result. This process only watches: if one dies, it stops the others."""
    if world < 1:
        raise InputError("without a GPU, --distributed-world-size must give the processes' number")
    if on_gpu:
        _check_gpus(world)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            multiprocessing.spawn(_run, (work, world, on_gpu, folder), world)
        except multiprocessing.ProcessExitedException as death:
            _raise_input_error(folder)
            sys.exit(f"error: {death}. The same command resumes from the last checkpoint.")
        except multiprocessing.ProcessRaisedException:
            _raise_input_error(folder)
            raise
        return pickle.loads((folder / "0.result").read_bytes())


def _raise_input_error(folder: Path) -> None:
    for path in sorted(folder.glob("*.error")):
        raise pickle.loads(path.read_bytes()) from None


def _run(rank: int, work: Callable[[], object], world: int, on_gpu: bool, folder: Path) -> None:
    os.environ["LOCAL_RANK"] = str(rank)
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, torch.get_num_threads() // world))
    for _, interface in socket.if_nameindex():
        if interface in ("lo", "lo0"):  # all processes are on this machine
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    draft = folder / str(rank)
    try:
        _start(on_gpu, init_method=(folder / "meeting").as_uri(), rank=rank, world_size=world)
        draft.write_bytes(pickle.dumps(work()))
    except InputError as error:
        draft.write_bytes(pickle.dumps(error))
        draft.rename(draft.with_suffix(".error"))
        sys.exit(1)
    draft.rename(draft.with_suffix(".result"))
    _leave()
