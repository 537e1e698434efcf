"""Marks functions as kernels. Only the process that compiles them imports this, and with it numba."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

Memory = Any
"""A pointer or a contiguous array, indexed flat and without bounds checks."""
Int16s = Annotated[Memory, np.int16]
Float32s = Annotated[Memory, np.float32]

_BARE: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_REORDER = {"reassoc", "contract", "nsz", "arcp"}
"""Lets LLVM vectorise sums of floats. Infinities and NaN keep their meaning, and integers are not affected."""


def kernel(function: Function) -> Function:
    """Compiles without anything that needs the Python runtime: no exceptions, reference counts or wrappers."""
    return cast(Function, njit(error_model="numpy", forceinline=True, fastmath=_REORDER, **_BARE)(function))


def entry(**tables: Callable[[], NDArray[Any]]) -> Callable[[Function], Function]:
    """A kernel that Python calls, through `library.load`.

    Each parameter is annotated as `int`, `bool`, `float` (32 bits) or `Annotated[Memory, dtype]`. With a structured
    dtype the kernel gets one record, and otherwise a pointer. It returns a number or nothing.

    `tables` make the values of the first parameters, which callers then leave out. They are made when the kernel is
    compiled and stored beside it, for arrays over the 1 MB that numba takes as a constant.
    """

    def mark(function: Function) -> Function:
        compiled: Any = kernel(function)
        compiled.tables = tables
        return cast(Function, compiled)

    return mark
