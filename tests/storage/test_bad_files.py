import contextlib
import io
import json
import pickle
import warnings
import zipfile

import numpy as np
import pytest
import saved_models
from hypothesis import given, settings
from hypothesis import strategies as st

import localmethods as lm

FILES = sorted((saved_models.FOLDER / "version-1").glob("*.lm"))
GOOD = saved_models.FOLDER / "version-1" / "KNNClassifier.lm"
ODD_VALUES = [None, -1, 0, 0.5, 2**40, 1e300, "x", [], {}, True, [1], {"$float": "nan"}]
ODD_ARRAYS = [
    lambda a: a[1:],
    lambda a: a[:0],
    lambda a: a[..., None],
    lambda a: a.astype(str),
    lambda a: a * 0,
    lambda a: a * -1,
    lambda a: a + 10**6,
    lambda a: a * np.nan,
    lambda a: a + 0.5,
    lambda a: a[::-1],
]


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(path, parts, **options):
    with zipfile.ZipFile(path, "w", **options) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def as_bytes(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def places(node):
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 2)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("share", [0.05, 0.5, 0.999])
def test_a_cut_off_file_is_called_that(tmp_path, share):
    content = GOOD.read_bytes()
    (tmp_path / "m").write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match="cut off"):
        lm.load(tmp_path / "m")


@pytest.mark.parametrize("mmap", [False, True])
def test_a_changed_bit_is_found(tmp_path, mmap):
    content = bytearray(GOOD.read_bytes())
    content[content.index(b"\x93NUMPY") + 200] ^= 1
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(ValueError, match=r"damaged.*CRC"):
        lm.load(tmp_path / "m", mmap=mmap)


def test_a_foreign_file_is_called_that(tmp_path):
    np.savez(tmp_path / "0.npz", a=[1])
    rewritten(tmp_path / "1", {"model.json": "{}"})
    for name, content in enumerate([b"", b"a,b\n1,2\n", pickle.dumps(lm.Loess())], start=2):
        (tmp_path / str(name)).write_bytes(content)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not a localmethods model"):
            lm.load(path)


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    document = json.dumps({"format": "localmethods", "version": 99, "state": {"$new": 1}})
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        lm.load(rewritten(tmp_path / "m", {"model.json": document}))


def test_pickled_and_overstated_arrays_are_refused(tmp_path):
    parts, name = members(GOOD), "state/table/cells.npy"
    huge = parts[name].replace(b"(69, 7), }        ", b"(69000000000, 7),}")
    for content in as_bytes(np.array([print], object)), huge:
        with pytest.raises(ValueError, match="not a plain array"):
            lm.load(rewritten(tmp_path / "m", parts | {name: content}))


def test_an_array_header_that_is_not_python_is_damage(tmp_path):
    parts, name = members(GOOD), "state/table/cells.npy"
    with pytest.raises(ValueError, match="damaged"):
        lm.load(rewritten(tmp_path / "m", parts | {name: parts[name].replace(b"} ", b"}[", 1)}))


def test_a_lone_value_is_not_spread_over_a_huge_frame(tmp_path):
    parts, long = members(GOOD), {"$range": [0, 10**7, 1]}
    document = json.loads(parts["model.json"])
    document["params"]["loss"] = {"$frame": [0.5, long, long]}
    with pytest.raises(ValueError, match="does not match its index"):
        lm.load(rewritten(tmp_path / "m", parts | {"model.json": json.dumps(document)}))


def test_a_long_range_is_no_label(tmp_path):
    parts = members(GOOD)
    document = json.loads(parts["model.json"])
    document["params"]["n_neighbors"] = long = {"$range": [1, 10**7, 1]}
    lm.load(rewritten(tmp_path / "m", parts | {"model.json": json.dumps(document)}))
    document["state"]["table"]["target_columns"][0]["classes"]["$objects"][1][0] = long
    with pytest.raises(ValueError, match="range is too long"):
        lm.load(rewritten(tmp_path / "m", parts | {"model.json": json.dumps(document)}))


def test_an_overstated_packed_size_is_damage(tmp_path):
    content = bytearray(GOOD.read_bytes())
    content[content.index(b"PK\x01\x02") + 23] = 0xF0  # The size's highest byte.
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        lm.load(tmp_path / "m")


@settings(max_examples=300)
@given(path=st.sampled_from(FILES), data=st.data())
def test_an_edited_file_gives_a_model_or_a_clear_error(tmp_path_factory, path, data):
    parts = members(path)
    with warnings.catch_warnings(action="ignore"):
        if data.draw(st.booleans()):
            document = json.loads(parts["model.json"])
            node, key = data.draw(st.sampled_from(list(places(document))))
            node[key] = data.draw(st.sampled_from(ODD_VALUES))
            parts["model.json"] = json.dumps(document)
        else:
            name = data.draw(st.sampled_from(list(parts)[1:]))
            with contextlib.suppress(TypeError):
                change = data.draw(st.sampled_from(ODD_ARRAYS))
                parts[name] = as_bytes(change(np.load(io.BytesIO(parts[name]))))
        with contextlib.suppress(ValueError):
            model = lm.load(rewritten(tmp_path_factory.getbasetemp() / "edited", parts))
            assert saved_models.answers(model).size


@pytest.mark.parametrize("name", ["centers", "bandwidth"])
def test_a_density_that_would_fold_without_end_is_damage(tmp_path, name):
    lm.save(lm.KernelDensity(0.1, bounds=(0, 1)).fit([0.2, 0.7]), tmp_path / "m")
    parts, name = members(tmp_path / "m"), f"state/{name}.npy"
    parts[name] = as_bytes(np.load(io.BytesIO(parts[name])) * 1e9)
    with pytest.raises(ValueError, match=r"centers|bandwidth"):
        lm.load(rewritten(tmp_path / "edited", parts))
