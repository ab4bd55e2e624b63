"""On a cluster of two processes, on loopback."""

import io
import os
import socket
from pathlib import Path

import dask.array as da
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import localmethods as lm
from localmethods.cli import folders, run

EXAMPLES = Path(__file__).parents[2] / "examples"
X = np.random.default_rng(0).normal(size=(6000, 3))

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as made:
        yield made


@pytest.fixture
def client(cluster):
    with Client(cluster) as connection:
        connection.wait_for_workers(2)
        yield connection


def test_shards_and_queries_can_both_be_on_the_workers(client):
    y = X.sum(axis=1)
    expected = lm.KNNRegressor(7).fit(X, y).predict(X[:90])
    model = lm.KNNRegressor(7).fit(da.from_array(X, 1100), da.from_array(y, 2500))
    assert_allclose(model.predict(X[:90]), expected)
    lazy = model.predict(da.from_array(X[:90], 20))
    del model
    assert_allclose(lazy.compute(), expected)


def test_a_model_is_sent_once_and_not_with_each_task(client):
    model = lm.KernelDensity(0.5).fit(X)
    lazy = model.pdf(da.from_array(X[:200], 10))
    assert sum(str(key).startswith("KernelDensity") for key in client.who_has()) == 1
    assert_allclose(lazy.compute(), model.pdf(X[:200]), 1e-5)


def test_a_worker_killed_during_a_query_costs_no_answer(client, tmp_path):
    def distance(query, row, fuse):
        if query[0] == 99 and Path(fuse).exists():
            Path(fuse).unlink()
            os._exit(1)
        return float(np.abs(query - row).sum())

    (fuse := tmp_path / "fuse").touch()
    index = lm.NeighborIndex(
        da.from_array(X[:600], 100), distance, metric_params={"fuse": str(fuse)}
    )
    queries = np.vstack([X[:5], [99, 0, 0]])
    distances, rows = index.query(queries, 4)
    assert not fuse.exists()
    expected = lm.NeighborIndex(X[:600], "manhattan").query(queries, 4)
    assert_allclose(distances, expected[0])
    assert (rows == expected[1]).all()


def output(capsys, *arguments, status=0):
    with pytest.raises(SystemExit, match=f"^{status}$"):
        run(list(map(str, arguments)))
    printed = capsys.readouterr()
    return printed.err if status else pl.read_csv(io.StringIO(printed.out))


@pytest.fixture
def folder(tmp_path):
    table = pl.read_csv(EXAMPLES / "penguins.csv", null_values="NA")
    for name, (start, length) in {"2": (0, 100), "9": (100, 0), "10": (100, 244)}.items():
        table.slice(start, length).write_parquet(tmp_path / f"part.{name}.parquet")
    return tmp_path


@pytest.mark.parametrize(
    "arguments",
    [
        ("predict", EXAMPLES / "new-penguins.csv", "-t", "species"),
        ("explain", EXAMPLES / "new-penguins.csv", "-t", "sex", "-k", 3, "--ignore", "species"),
        ("neighbors", EXAMPLES / "new-penguins.csv", "--ignore", "species"),
        ("density", "-c", "body_mass_g"),
        ("smooth", "-x", "body_mass_g", "-y", "flipper_length_mm"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_folder_on_a_cluster_gives_what_one_file_does(
    cluster, folder, capsys, monkeypatch, arguments
):
    monkeypatch.setattr(folders, "SAMPLE_ROWS", 100)
    name, *others = arguments
    found = output(capsys, name, folder, *others, "--scheduler", cluster.scheduler_address)
    expected = output(capsys, name, EXAMPLES / "penguins.csv", *others)
    assert_frame_equal(found, expected, check_dtypes=False, check_exact=False)


def test_an_unreachable_scheduler_is_a_clear_error(folder, capsys, monkeypatch):
    monkeypatch.setattr(folders, "_PATIENCE_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        said = output(capsys, "fit", folder, "-t", "sex", "--scheduler", address, status=1)
    assert f"No Dask scheduler answers at {address}" in said
