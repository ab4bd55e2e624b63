"""What every estimator does alike for scikit-learn: its parameters, its columns and its state."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from localmethods.records import Record
from localmethods.tables.frames import is_dask
from localmethods.tables.schema import Schema
from localmethods.tables.targets import Targets

Value = TypeVar("Value")


@cache
def _parameters(kind: Any) -> list[str]:
    return sorted(inspect.signature(kind).parameters)


class Estimator(BaseEstimator):  # type: ignore[misc]
    """It counts as fitted once `_adopt_columns` has been called."""

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments as they are, which is all that scikit-learn allows."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _forget(self) -> None:
        """Drop the last fit, so that one that fails leaves no mixture of old and new."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._lazy: dict[str, Any] = {}
        kind: Any = type(self)
        self._fitted_params = {name: vars(self)[name] for name in _parameters(kind)}

    def _state(self) -> dict[str, Any]:
        """Return what was learned, under the names that the manual gives for the model file."""
        raise NotImplementedError

    def _restore(self, state: Record) -> None:
        """Become fitted from a `_state`, without tuning."""
        raise NotImplementedError

    def _saved(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the parameters as they were at the fit, and the state."""
        self._check_fitted()
        return self._fitted_params, self._state()

    @classmethod
    def _loaded(cls, params: dict[str, Any], state: Record) -> Self:
        model = cls(**params)
        model._forget()
        model._restore(state)
        return model

    def _need_target(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )

    def _adopt_columns(self, schema: Schema) -> None:
        self.n_features_in_ = schema.n_features
        if schema.is_named and all(isinstance(name, str) for name in schema.names):
            self.feature_names_in_ = np.array(schema.names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _once(self, name: str, compute: Callable[[], Value]) -> Value:
        """Return something that follows from the fit, computing it when first asked."""
        self._check_fitted()
        if name not in self._lazy:
            self._lazy[name] = compute()
        value: Value = self._lazy[name]
        return value


def _computed(values: Any) -> Any:
    return np.asarray(values.compute()) if is_dask(values) else values


class Regressor(RegressorMixin):  # type: ignore[misc]
    """scikit-learn's, for tables in shards too."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the share of the target's variance that the predictions account for."""
        from sklearn.metrics import r2_score

        y, found, weights = map(_computed, (y, self.predict(X), sample_weight))
        return float(r2_score(y, found, sample_weight=weights))


class Classifier(ClassifierMixin):  # type: ignore[misc]
    """scikit-learn's, for tables in shards and classes of any kind too."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows for which every target is predicted right."""
        y, found, weights = map(_computed, (y, self.predict(X), sample_weight))
        columns = Targets(y, len(found), None).labels()
        truth = np.column_stack([classes.astype(object)[codes] for classes, codes in columns])
        is_right = found.astype(object).reshape(truth.shape) == truth
        return float(np.average(is_right.all(axis=1), weights=weights))
