"""Files of numbers whose columns have no names: LIBSVM and numpy's .npy."""

import io
import math
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from nearkin.core.ingest import Cells, RawColumn
from nearkin.core.ingest.names import check_names
from nearkin.errors import InvalidInputError, quote
from nearkin.formats.columnar import decoded
from nearkin.formats.options import FileOptions, ReadLimits
from nearkin.formats.text import as_utf8, count_bytes


def read_libsvm(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    """Return the label as `y`, and the feature with index i as `xi`. An absent feature is 0."""
    from sklearn.datasets import load_svmlight_file

    limits.check(n_bytes=2 * len(data) + 32 * sum(count_bytes(data, b":\n")))
    text = bytes(as_utf8(data, options.encoding, limits)).replace(b"\r", b"\n")
    try:
        X, y = load_svmlight_file(io.BytesIO(text), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InvalidInputError(
            f"The file cannot be read as libsvm ({quote(str(error), 160)}); "
            "check `format`, and write each row as `label index:value …`, with rising indices."
        ) from None
    n_rows, width = X.shape
    first = 0 if (X.indices == 0).any() else 1
    limits.check(n_rows=n_rows, n_columns=width - first + 1, n_bytes=16 * n_rows * width)
    dense = X.toarray(order="F")
    features = (RawColumn(f"x{j}", pa.array(dense[:, j])) for j in range(first, width))
    return Cells((RawColumn("y", pa.array(y), declared="label"), *features), naming="index")


def read_npy(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    """Read a matrix as the columns x0, x1, …, or a structured array by its field names."""
    source, npy = io.BytesIO(data), np.lib.format
    try:
        is_first = npy.read_magic(source) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(
            source
        )
        if len(shape) not in ((1,) if dtype.names else (1, 2)):
            raise ValueError(f"its shape is {shape}")
        width = len(dtype.names or ()) or math.prod(shape[1:])
        n_bytes = 2 * math.prod(shape) * dtype.itemsize + 8 * shape[0] * width
        limits.check(n_rows=shape[0], n_columns=width, n_bytes=n_bytes)
        source.seek(0)
        array = np.load(source, allow_pickle=False)
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise InvalidInputError(
            f"The file cannot be read as npy ({quote(str(error), 160)}); "
            "check `format`, and save a whole array of rows by columns, with no Python objects."
        ) from None
    # numpy has no public reader for the header of format 3, whose names were misread above.
    names = array.dtype.names or [f"x{j}" for j in range(width)]
    check_names(names)
    parts = [array[name] for name in names] if dtype.names else array.reshape(len(array), width).T
    native = (pa.array(part.astype(part.dtype.newbyteorder("="))) for part in parts)
    columns = map(RawColumn, names, (decoded(pa.chunked_array([part])) for part in native))
    return Cells(tuple(columns), naming="name" if dtype.names else "position")
