"""Child processes for tests."""

import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress

import psutil

PATIENCE = 60
"""Seconds. Only a hang takes this long."""

COMMAND = [sys.executable, "-c", "import sys, dmcseg.cli; sys.exit(dmcseg.cli.main())"]


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


@contextmanager
def started(command, **options):
    """A process that ends with the block, as do its children."""
    with psutil.Popen(command, **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()


def listening_hosts(process):
    """The addresses on which a process and its children accept connections."""
    family = [process, *process.children(recursive=True)]
    return {c.laddr.ip for each in family for c in each.net_connections() if c.status == psutil.CONN_LISTEN}


def python(code, *arguments, **options):
    """Run code in a new interpreter. It must succeed and keep stderr empty. Returns its stdout."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=5 * PATIENCE, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
