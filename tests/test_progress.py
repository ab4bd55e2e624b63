import numpy as np
import pytest
from rich.console import Console

import localmethods as lm
from localmethods import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_bar_is_drawn_only_on_a_terminal(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(Console, "is_terminal", is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    X = np.random.default_rng(0).normal(size=(100, 2))
    with lm.show_progress():
        lm.KNNRegressor().fit(X, X[:, 0])
    printed = capsys.readouterr()
    assert (printed.out, "Weighing the columns" in printed.err) == ("", is_terminal)
