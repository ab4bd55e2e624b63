import numpy as np
import pytest
from naive_density import r_tables
from numpy.testing import assert_allclose

import localmethods as lm


def answers(case, X, y, Q):
    params, method = case["params"], case["method"]
    if method == "ksmooth":
        is_box = params["kernel"] == "box"
        width = params["bandwidth"] * (0.5 / 3**0.5 if is_box else 0.3706506)
        return {
            "fit": lm.NadarayaWatson(width, "uniform" if is_box else "gaussian")
            .fit(X, y)
            .predict(Q)
        }
    if method == "locpoly":
        model = lm.LocalPolynomial(params["h"], degree=params["degree"]).fit(X, y)
        return {"fit": model.derivative(Q) if params["drv"] else model.predict(Q)}
    if method == "dpill":
        return {"h": lm.LocalPolynomial("plugin").fit(X, y).bandwidth_[0]}
    if method == "loess":
        model = lm.Loess(params["span"], params["degree"], params["family"] == "symmetric").fit(
            X, y
        )
        return {"fit": model.predict(Q), "trace": model.df_}
    if method == "lowess":
        return {"fit": lm.Loess(params["f"], 1, params["iter"] > 0).fit(X, y).predict(X)}
    if method == "spline":
        cube = np.ptp(X.to_numpy()) ** 3
        penalty = params["lambda"] * cube if "lambda" in params else "auto"
        model = lm.SmoothingSpline(penalty, params.get("df")).fit(X, y)
        gcv = np.mean((y - model.predict(X)) ** 2) / (1 - model.df_ / len(y)) ** 2
        return {
            "fit": model.predict(Q),
            "df": model.df_,
            "lambda": model.penalty_ / cube,
            "gcv": gcv,
        }
    model = lm.LocalPolynomial(degree=int(params["regtype"] == "ll")).fit(X, y)
    cv = model.loo_scores_["rmse"]["model"] ** 2
    return {"h": model.bandwidth_[0], "cv": cv, "fit": model.predict(Q)}


@pytest.mark.filterwarnings("ignore:.*have no training row")
@pytest.mark.parametrize(("case", "X", "y", "Q"), r_tables("regression"))
def test_agrees_with_r(case, X, y, Q):
    for name, found in answers(case, X, y, Q).items():
        expected = np.array(case["expected"][name], float)
        assert_allclose(found, expected, err_msg=name, **case["tolerance"][name])
