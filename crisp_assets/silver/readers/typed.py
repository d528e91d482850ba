"""What the formats with real numbers share: writing a number plainly, and saying which cells held one."""

from collections.abc import Mapping
from decimal import MAX_PREC, Context, Decimal

import pyarrow as pa
import pyarrow.compute as pc

from crisp_assets.silver.readers.arrays import Mask, booleans, no_strings, string, strings

_ALL_DIGITS = Context(prec=MAX_PREC)


def plain_numbers(texts: pa.Array, numeric: Mask) -> pa.Array:
    """Writes the `numeric` cells without an exponent or a final `.0`, so that a key reads as it does in a CSV file."""
    if not numeric.any():
        return texts
    plain = pc.if_else(pc.ends_with(texts, ".0"), pc.binary_replace_slice(texts, -2, 1 << 30, ""), texts)
    scientific = pc.and_kleene(pc.match_substring_regex(plain, r"\d[eE][-+]?\d\d?$"), booleans(numeric))
    if scientific.true_count:
        scientific = pc.coalesce(scientific, booleans(numeric & False))
        written = [format(Decimal(each).normalize(_ALL_DIGITS), "f") for each in plain.filter(scientific).to_pylist()]
        plain = pc.replace_with_mask(plain, scientific, strings(written))
    return plain if numeric.all() else pc.if_else(booleans(numeric), plain, texts)


def plain_list(numeric: Mapping[str, Mask], length: int) -> pa.Array:
    """The `_plain` column."""
    always = "".join(f",{column}" for column, mask in numeric.items() if mask.all())
    sometimes = [
        pc.if_else(booleans(mask), string(f",{column}"), string(""))
        for column, mask in numeric.items()
        if mask.any() and not mask.all()
    ]
    if not always and not sometimes:
        return no_strings(length)
    return pc.binary_join_element_wise(pa.repeat(string(always), length), *sometimes, string(","), string(""))
