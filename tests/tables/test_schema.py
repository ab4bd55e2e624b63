import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import localmethods as lm
from localmethods.tables.frames import Table
from localmethods.tables.schema import learn_schema

COLUMNS = {
    "mass": [1.5, None, 4.0],
    "count": [3, 1, None],
    "color": ["red", None, "blue"],
    "is_new": [True, False, None],
    "day": [dt.date(2024, 1, 3), dt.date(2024, 1, 1), None],
}
CELLS = [[1.5, 3, 1, 1, 172800], [np.nan, 1, np.nan, 0, 0], [4, np.nan, 0, np.nan, np.nan]]
MAKERS = {
    "pandas": pd.DataFrame,
    "nullable pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "object pandas": lambda columns: pd.DataFrame(columns, dtype=object),
    "arrow pandas": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "categorical pandas": lambda columns: pd.DataFrame(columns).astype({"color": "category"}),
    "polars": pl.DataFrame,
    "categorical polars": lambda columns: pl.DataFrame(columns).cast({"color": pl.Categorical}),
    "lazy polars": pl.LazyFrame,
    "arrow": pa.table,
    "dict": dict,
    "records": lambda columns: pl.DataFrame(columns).to_dicts(),
    "lists": lambda columns: [list(row) for row in zip(*columns.values(), strict=True)],
}


def learn(data, categorical=None):
    return learn_schema(Table(data), categorical)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_every_kind_of_table_gives_the_same_cells(make):
    assert_array_equal(learn(make(COLUMNS))[1], CELLS)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
@pytest.mark.parametrize("repeats", [1, 100])
def test_any_kind_of_query_is_read_as_training_was(make, repeats):
    schema, _ = learn(pl.DataFrame(COLUMNS))
    query = make({name: values * repeats for name, values in COLUMNS.items()})
    assert_array_equal(schema.encode(query, "model"), CELLS * repeats)


@pytest.mark.parametrize("repeats", [1, 100])
def test_query_columns_match_by_name(repeats):
    schema, cells = learn(pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]}))
    query = pd.DataFrame({"note": ["x", "y"], "b": [3, 4], "a": [1, 2]}).loc[[0, 1] * repeats]
    assert_array_equal(schema.encode(query, "model"), np.tile(cells, (repeats, 1)))


def test_one_row_may_be_a_dict_a_pandas_row_or_a_flat_list():
    frame = pd.DataFrame(COLUMNS)
    schema, _ = learn(frame)
    for row in frame.iloc[0].to_dict(), frame.iloc[0][::-1], frame.iloc[0].tolist():
        assert_array_equal(schema.encode(row, "model"), CELLS[:1])


def test_ordered_categories_keep_their_order_and_unused_levels():
    levels = ["low", "mid", "high", "top"]
    for frame in (
        pd.DataFrame({"size": pd.Categorical(["top", "low", "mid"], levels, ordered=True)}),
        pl.DataFrame({"size": pl.Series(["top", "low", "mid"], dtype=pl.Enum(levels))}),
    ):
        assert lm.pairwise_distances(frame)[0].tolist() == [0, 3, 2]


def test_times_in_any_zone_are_the_same_instant():
    noon = pd.Series(pd.to_datetime(["2024-06-01 12:00", "2024-06-01 13:00"], utc=True))
    index = lm.NeighborIndex(noon.to_frame("when"))
    in_tokyo = noon.dt.tz_convert("Asia/Tokyo").to_frame("when")
    for query in in_tokyo, pd.concat([in_tokyo] * 200), pl.from_pandas(in_tokyo):
        assert index.query(query, 2)[0][0].tolist() == [0, 3600]


def test_numbers_can_be_declared_categories():
    distances = lm.pairwise_distances(pd.DataFrame({"zip": [10, 11, 99]}), categorical=["zip"])
    assert distances[0].tolist() == [0, 1, 1]


def test_five_thousand_levels_stay_one_column():
    levels = [f"shop {number}" for number in range(5000)]
    model = lm.KNNRegressor(2).fit(
        pd.DataFrame({"shop": levels * 2}), np.tile(np.arange(5000.0), 2)
    )
    assert model.predict({"shop": "shop 1234"}) == 1234
    assert len(pickle.dumps(model)) < 1_000_000


def test_unseen_category_matches_none_and_is_named():
    index = lm.NeighborIndex(pd.DataFrame({"color": ["red", "blue", None]}))
    with pytest.warns(UserWarning, match="'teal' in column 'color'") as caught:
        distances, _ = index.query({"color": "teal"}, 3)
    assert distances.tolist() == [[1, 1, 1]]
    assert [each.filename for each in caught] == [__file__]


def test_masked_cells_are_gaps():
    assert_array_equal(learn(np.ma.masked_equal([[1.0, 9], [2, 3]], 9))[1], [[1, np.nan], [2, 3]])


@pytest.mark.parametrize(
    ("scale", "unit"),
    [
        ("standard", lambda x: np.nanstd(x, ddof=1)),
        ("range", lambda x: np.nanmax(x)),
        ("robust", lambda x: np.subtract(*np.nanpercentile(x, [75, 25]))),
    ],
)
def test_scaling_uses_the_training_statistic(scale, unit):
    x = np.array([0, 1, 1, 1, 4, 9, 30, np.nan])
    X = np.column_stack([x, np.full(8, 0.1)])
    distances, _ = lm.KNNRegressor(1, scale=scale).fit(X, x == x).kneighbors([[-2, 50]])
    assert_allclose(distances, 2 / unit(x))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, 2.0, np.inf], r"Column 'mass' contains infinity \(row 2\)"),
        (["1", "2.5", "3", "approx 40"], r"'mass' is numbers except for 'approx 40' \(row 3\)"),
        ([1, 2.5, 3, "?"], r"'mass' is numbers except for '\?'"),
        (["1.5", "2.5", "3"], "'mass' is numbers stored as text"),
    ],
)
def test_unusable_column_is_named(values, message):
    with pytest.raises(ValueError, match=message):
        learn(pd.DataFrame({"mass": values}))


def test_unusable_query_is_named():
    schema, _ = learn(pd.DataFrame({"mass": [1.0, 2.0], "age": [3, 4]}))
    with pytest.raises(ValueError, match="lacks the training column 'age'"):
        schema.encode({"mass": 1, "Age": 2}, "model")
    with pytest.raises(ValueError, match=r"'mass' held a number .* now has 'heavy'"):
        schema.encode({"mass": "heavy", "age": 2}, "model")
    with pytest.raises(ValueError, match="categorical names 'size', which is not a column"):
        learn({"mass": [1.0]}, ["size"])


def test_other_layouts_of_named_rows_match_by_name():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]}, index=[20, 21])
    schema, cells = learn(frame)
    swapped = frame[["b", "a"]]
    rows = [row for _, row in swapped.iterrows()]
    for query in swapped.to_dict(), swapped.to_records(), list(swapped.itertuples()), rows:
        assert_array_equal(schema.encode(query, "model"), cells)


@pytest.mark.parametrize(
    ("column", "seconds"),
    [
        (pd.Series(pd.period_range("2024-01", periods=2, freq="M")), 31 * 86400),
        (pl.Series([dt.time(8), dt.time(9, 30)]), 5400),
        (pd.Series(["2024-02-28", "2024-03-01"]), 2 * 86400),
        (pl.Series(["2024-01-01T12:00Z", "2024-01-01 12:00:00-01:00"]), 3600),
        ((pl.Series([0, 3]) + 17 * 10**17).cast(pl.Datetime("ns")), 3e-9),
    ],
)
def test_every_spelling_of_time_is_a_quantity(column, seconds):
    assert lm.pairwise_distances(column)[0].tolist() == [0, pytest.approx(seconds, abs=0)]


@pytest.mark.parametrize("repeats", [1, 300])
def test_array_of_text_is_read_alike_in_any_batch(repeats):
    schema, _ = learn(np.array([["1", "1.5"], ["x", "2"], ["y", "7"]]))
    cells = schema.encode(np.array([["1", "2.5"]] * repeats), "model")
    assert_array_equal(cells, [[0, 2.5]] * repeats)


def test_digits_as_text_stay_text_as_classes():
    assert lm.KNNClassifier(1).fit([0, 1], np.array(["07", "1"])).predict([0]).tolist() == ["07"]


def test_unusual_types_are_read_or_named():
    labels = pa.table({"x": pa.array(["a", "b"]).dictionary_encode()})
    for frame in labels.to_pandas(types_mapper=pd.ArrowDtype), pl.Series([0, 1], dtype=pl.Int128):
        assert_array_equal(learn(frame)[1], [[0], [1]])
    for make in pl.DataFrame, pd.DataFrame:
        with pytest.raises(TypeError, match="Column 'tags' holds lists"):
            learn(make({"tags": [[1], [2, 3]]}))
