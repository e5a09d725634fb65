"""`msrl train` with a Ray of its own."""

import ipaddress
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import msrl_core

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it relies on the kernel to end Ray with the driver")


def running(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if runs(process)]


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.fixture
def start(tmp_path_factory):
    """Train until a new checkpoint appears, and return the driver, its descendants and Ray's folder."""
    drivers, folder = [], tmp_path_factory.mktemp("t")

    def start(run, *arguments):
        def saved():
            assert driver.poll() is None
            return set(run.directory.glob("checkpoints/step*"))

        before = set(run.directory.glob("checkpoints/step*"))
        command = [sys.executable, "-m", "msrl_core", "train", *map(str, arguments)]
        driver = subprocess.Popen(command, env=os.environ | {"TMPDIR": str(folder)}, start_new_session=True)
        drivers.append(driver)
        wait_until(lambda: saved() - before)
        return driver, psutil.Process(driver.pid).children(recursive=True), folder

    yield start
    for driver in drivers:
        driver.kill()
        driver.wait()


def test_it_stays_on_loopback_ends_with_its_driver_and_the_run_resumes(start, tmp_path):
    run = msrl_core.Run(tmp_path / "run")
    settings = "steps=1e9 eval.every=0 checkpoint.every=50 deploy={type: SingleActorLearnerMultiEnvDP, worker_num: 1}"
    driver, others, folder = start(run, "q-learning", "FrozenLake-v1", *settings.split(" ", 3), "--out", run.directory)
    sockets = [each for process in (psutil.Process(driver.pid), *others) for each in process.net_connections()]
    hosts = {address.ip for each in sockets for address in (each.laddr, each.raddr) if address}
    assert {ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts} == {True}
    assert not any("dashboard.py" in word for process in others for word in process.cmdline())
    driver.kill()
    wait_until(lambda: not running(others))

    left, steps = set(folder.glob("msrl-ray-*")), run.checkpoints.find("last").steps
    driver, others, folder = start(run, "--resume", run.directory)
    os.killpg(driver.pid, signal.SIGTERM)  # its own group, as `timeout` would signal it
    driver.wait(60)
    assert run.summary["steps"] == run.checkpoints.find("last").steps > steps
    assert not running(others)
    assert set(folder.glob("msrl-ray-*")) == left
