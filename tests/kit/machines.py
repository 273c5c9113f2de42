"""Two machines on this one: network namespaces, joined by a virtual cable and to nothing else."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

ADDRESSES = ("192.0.2.1", "192.0.2.2")


class Machine:
    """It has its own name, addresses, working folder and cache."""

    program = ("-m", "parlai")

    def __init__(self, number, holder, folder):
        self.number, self.folder, self.process = number, folder, None
        self.enter = ["nsenter", "-t", holder, "--preserve-credentials", "-U", "-n", "-u"]
        folder.mkdir()

    def call(self, *command):
        subprocess.run([*self.enter, *command], check=True, capture_output=True, text=True)

    def start(self, *flags):
        """`parlai train_model`, with the command that docs/scaling.md gives."""
        torchrun = (sys.executable, "-m", "torch.distributed.run", "--nnodes", 2)
        torchrun += ("--node-rank", self.number, "--master-addr", ADDRESSES[0])
        command = [*self.enter, *torchrun, *self.program, "train_model", *flags]
        environment = os.environ | {"PARLAI_CONCEPTS_CACHE": str(self.folder / "cache")}
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), cwd=self.folder, env=environment, stdout=log, stderr=log
            )

    @property
    def is_running(self):
        return self.process and self.process.poll() is None

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def wait(self):
        return self.process.wait(timeout=600)

    def kill(self):
        """torchrun and its workers, which have sessions of their own."""
        if self.is_running:
            pid = self.process.pid
            for one in (pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
                with suppress(ProcessLookupError):
                    os.kill(int(one), signal.SIGKILL)
            self.process.wait()


@contextmanager
def two_machines(folder):
    """Skips the test where they cannot be made. They need no root, and leave nothing behind."""
    with ExitStack() as stack:

        def hold(*command):
            """The process that keeps new namespaces alive, until its input ends."""
            command += ("--net", "--uts", "sh", "-c", "echo $$; exec cat")
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            holder = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            if not (pid := holder.stdout.readline().strip()):
                raise OSError(holder.stderr.read())
            return pid

        try:
            first = Machine(0, hold("unshare", "--user", "--map-root-user"), folder / "first")
            second = Machine(1, other := hold(*first.enter, "unshare"), folder / "second")
            peer = ("peer", "name", "cable", "netns", other)
            first.call("ip", "link", "add", "cable", "type", "veth", *peer)
            for machine, address in zip((first, second), ADDRESSES, strict=True):
                machine.call("hostname", machine.folder.name)
                machine.call("ip", "address", "add", f"{address}/24", "dev", "cable")
                for link in ("lo", "cable"):
                    machine.call("ip", "link", "set", link, "up")
                stack.callback(machine.kill)
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"network namespaces cannot be made: {getattr(error, 'stderr', error)}")
        yield first, second
