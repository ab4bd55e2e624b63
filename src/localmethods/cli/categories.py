"""Give each category one spelling, however it was typed."""

import polars as pl

from localmethods.cli.numerals import TEXT_GAPS


def learn_categories(counts: pl.DataFrame, *, keep_case: bool) -> tuple[pl.Series, list[str]]:
    """Return the category of each distinct `cell`, and remarks on what was decided.

    Spellings that differ only in letter case or a final full stop take the commonest one's.
    """
    table = _spell(counts)
    gap = _is_gap()
    others = table.filter(~gap)["spelling"]
    remarks = []
    if "NA" in table["spelling"] and len(others) and others.str.contains("^[A-Z]{2}$").all():
        gap &= pl.col("spelling") != "NA"
        remarks.append("keeps 'NA' as a category, since its other values are two-letter codes")
    if "+" in others:
        gap &= pl.col("spelling") != "-"

    category = pl.col("spelling")
    # Where case is all that tells short codes apart, as in AA, Aa and aa, it must be meant.
    keys = table.filter(~gap)["key"].unique()
    is_code = len(keys) == 1 and len(keys[0]) <= 2
    if not (keep_case or is_code) and table["key"].n_unique() < table.height:
        table = table.with_columns(pl.col("count").sum().over("spelling"))
        # Ties go by the alphabet, so that row order cannot matter.
        category = category.sort_by("count", "spelling", descending=[True, False])
        category = category.first().over("key")
    table = table.with_columns(category=pl.when(~gap).then(category))
    merged = table.filter(pl.col("spelling") != pl.col("category")).sort("spelling")
    if merged.height:
        remarks.append(
            f"counts spellings such as {merged['spelling'][0]!r} and {merged['category'][0]!r} "
            "as one; --categorical keeps them apart"
        )
    return table["category"], remarks


def match_categories(counts: pl.DataFrame, known: pl.Series) -> pl.Series:
    """Return the category of each distinct `cell`, spelled as in `known` where it is there."""
    names = _spell(known.drop_nulls().unique().sort().to_frame("cell"))
    names = names.unique("key", keep="first", maintain_order=True)
    spelling = pl.col("spelling")
    category = pl.coalesce(
        pl.when(spelling.is_in(known.implode())).then(spelling),
        pl.col("key").replace_strict(
            names["key"], names["cell"], default=None, return_dtype=pl.String
        ),
        pl.when(~_is_gap()).then(spelling),
    )
    return _spell(counts).select(category).to_series()


def _spell(table: pl.DataFrame) -> pl.DataFrame:
    """Add each cell's tidy `spelling`, and the `key` that all spellings of its category share."""
    spelling = folded = table["cell"]
    # Unicode normalisation is slow, and a million identifiers seldom need it.
    if spelling.str.contains(r"[^ -~]|^ | $|  ").any():
        spelling = spelling.str.replace_all(r"[\s\x00]+", " ").str.strip_chars()
        spelling = spelling.str.normalize("NFC")
        folded = spelling.str.normalize("NFKC")
    return table.with_columns(
        spelling=spelling, key=folded.str.to_lowercase().str.strip_suffix(".")
    )


def _is_gap() -> pl.Expr:
    # Sodium and a first name are not gaps.
    spelling = pl.col("spelling")
    return spelling.str.to_lowercase().is_in(TEXT_GAPS) & ~spelling.is_in(["Na", "Nan"])
