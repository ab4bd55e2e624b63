"""What a careful user of scikit-learn builds for a mixed table."""

from typing import Any

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def knn_pipeline(has_classes: bool) -> Pipeline:
    """Return kNN behind impute, scale and one-hot."""
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
    )
    knn = KNeighborsClassifier() if has_classes else KNeighborsRegressor()
    return Pipeline([("columns", columns), ("knn", knn)])


def knn_grid(has_classes: bool, scoring: Any, n_jobs: int | None = None) -> GridSearchCV:
    """Return that pipeline, searched over 14 settings with 5 folds."""
    grid = {"knn__n_neighbors": [1, 3, 5, 9, 15, 25, 50], "knn__weights": ["uniform", "distance"]}
    folds = KFold(5, shuffle=True, random_state=0)
    return GridSearchCV(knn_pipeline(has_classes), grid, scoring=scoring, cv=folds, n_jobs=n_jobs)
