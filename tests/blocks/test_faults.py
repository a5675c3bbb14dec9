"""Workers, schedulers, disks and commands that fail in the middle of a fit."""

import json
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from dask import config
from homes import on_cluster, problem, started
from sklearn.datasets import dump_svmlight_file

import fastlinear
from fastlinear.base import release
from fastlinear.base.archive import read_archive
from fastlinear.base.errors import ClusterError
from fastlinear.blocks import dask, relay
from fastlinear.blocks.cluster import connected
from fastlinear.blocks.memory import MemoryHome
from fastlinear.solvers.fit import fit, penalty_scales
from fastlinear.solvers.settings import Settings

BLOCK, _ = problem()
SLOW = Settings(solver="sdca", l2=0.1, tol=1e-8)


def at_round(number, act):
    rounds = []

    def observe(now, coefficients):
        rounds.append(now)
        if len(rounds) == number:
            act()

    return observe


def assert_optimal(solution):
    assert solution.certificate.converged
    assert solution.certificate.primal == pytest.approx(
        fit(MemoryHome(BLOCK), SLOW, 2).certificate.primal, 1e-7
    )


def test_a_killed_worker_costs_only_time_and_its_successor_is_used(monkeypatch):
    monkeypatch.setattr(dask, "LOOK_SECONDS", 0.0)
    fit(MemoryHome(BLOCK), SLOW, 2)  # so that the workers find the kernels compiled
    with started(processes=True) as client:
        home = on_cluster(BLOCK, client)
        victim, process = max(client.run(os.getpid).items())
        kill = at_round(2, lambda: os.kill(process, signal.SIGKILL))
        assert_optimal(fit(home, SLOW, 2, on_round=kill))
        assert home.layout.cluster.losses > 0
        client.wait_for_workers(2, timeout=60)  # its nanny starts another
        assert_optimal(fit(home, SLOW, 2))
        assert len(home.layout.shares) == 2
        assert victim not in home.layout.shares


def test_a_worker_that_joins_takes_over_blocks(monkeypatch):
    monkeypatch.setattr(dask, "LOOK_SECONDS", 0.0)
    with started(1) as client:
        home = on_cluster(BLOCK, client)
        grow = at_round(2, lambda: (client.cluster.scale(2), client.wait_for_workers(2)))
        assert_optimal(fit(home, SLOW, 2, on_round=grow))
        assert [len(share.blocks) > 0 for share in home.layout.shares.values()] == [True, True]


def test_a_round_that_only_some_workers_finish_spoils_nothing(monkeypatch):
    """Seven workers make a tree of two levels."""
    share, calls, settings = relay._share, [], Settings(loss="huber", tol=1e-8)
    block, _ = problem("huber")
    expected = fit(MemoryHome(block), settings).certificate.primal

    def failing(function, *arguments):
        result = share(function, *arguments)
        calls.append(function)
        if len(calls) == failure:
            raise relay.LostError
        return result

    monkeypatch.setattr(relay, "_share", failing)
    monkeypatch.setattr(dask.Cluster, "note_loss", lambda cluster: None)
    with started(7) as client:
        home = on_cluster(block, client, 14)
        for failure in range(3, 150, 58):  # noqa: B007
            calls.clear()
            assert fit(home, settings).certificate.primal == pytest.approx(expected, 1e-7)
            calls.clear()
            assert penalty_scales(home, settings) == pytest.approx(
                penalty_scales(MemoryHome(block), settings)
            )


def test_a_lost_scheduler_is_named():
    with config.set({"distributed.comm.timeouts.connect": "2s"}), started(1) as client:
        home = on_cluster(BLOCK, client)
        stop = at_round(2, lambda: client.cluster.sync(client.cluster.scheduler.close))
        with pytest.raises(ClusterError, match="connection to the Dask scheduler was lost"):
            fit(home, SLOW, 2, on_round=stop)


def test_another_release_on_a_worker_is_refused(monkeypatch):
    with started(1, processes=True) as client:
        monkeypatch.setattr(release, "VERSION", "99.0")
        with pytest.raises(ClusterError, match=r"has fastlinear \d.*but this is fastlinear 99\.0"):
            fastlinear.train(BLOCK.X.values, BLOCK.y, client=client)


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dump_svmlight_file(BLOCK.X.values, BLOCK.y, "rows.svm")
    fastlinear.train("rows.svm", memory="2MB", checkpoint="warm", solver="sdca", l2=0.1, tol=1e-7)

    def start(line, **options):
        command = [sys.executable, "-m", "fastlinear", "train", "rows.svm", "-o", "model", *line.split()]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)

    return start


def test_a_full_disk_is_named_and_leaves_no_model(train, tmp_path):
    process = train(
        "--memory 2MB", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))
    )
    assert "no room for the cache of blocks" in process.communicate()[1]
    assert process.returncode == 1
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_command_goes_on_from_its_checkpoint(number, train, tmp_path):
    line = "--memory 2MB --checkpoint saved --l2 0.0001 --json"
    process, saved = train(f"{line} --solver sdca --tol 0"), tmp_path / "saved" / "fastlinear.checkpoint"
    versions = set()
    while len(versions) < 2 and process.poll() is None:
        time.sleep(0.02)
        if saved.exists():
            versions.add(saved.stat().st_mtime_ns)
    process.send_signal(number)
    complaint = process.communicate()[1]
    assert not (tmp_path / "model").exists()
    assert number == signal.SIGKILL or "Run the same again" in complaint
    stood = read_archive(saved, "checkpoint")["coef"]

    if number == signal.SIGKILL:
        assert json.loads(train(line).communicate()[0])["certificate"]["converged"]
        best = fastlinear.load("model").coef
    else:  # which saves starting a process
        best = fastlinear.train("rows.svm", checkpoint="saved", l2=0.0001).coef
    assert np.linalg.norm(stood - best) < 0.5 * np.linalg.norm(best)


def test_a_local_cluster_listens_only_on_loopback_and_ends_with_its_block():
    def listening():
        processes = psutil.Process(), *psutil.Process().children(recursive=True)
        sockets = (found for process in processes for found in process.net_connections())
        return {found.laddr for found in sockets if found.status == psutil.CONN_LISTEN}

    before = listening()
    with connected("local", 1) as cluster:
        assert cluster.results([cluster.submit(abs, -1)]) == [1]
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
    assert listening() <= before


def test_ctrl_c_is_quiet_even_while_local_workers_start(train):
    process = train("--cluster local --threads 1", start_new_session=True)
    while process.poll() is None and len(psutil.Process(process.pid).children()) < 2:  # one tracks resources
        time.sleep(0.02)
    time.sleep(0.2)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert (process.communicate()[1].strip(), process.returncode) == ("Interrupted.", 130)
