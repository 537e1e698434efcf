"""The features' entry."""

from soundpost.features.kernels import second
from soundpost.features.kernels.pursuit import gram_matrix
from soundpost.native.kernel import Int16s, entry


@entry(gram=gram_matrix)
def write_rows(gram: Int16s, samples: Int16s, seconds: int, opening: int, rows: Int16s, chosen: Int16s) -> None:
    second.write_rows(samples, seconds, opening, gram, rows, chosen)
