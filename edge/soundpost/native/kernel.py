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

OPTIONS: dict[str, Any] = {
    "forceinline": True,
    # Lets LLVM vectorise sums of floats. Infinities and NaN keep their meaning, and integers are not affected.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    # Exceptions and reference counts would need numba at run time. So a `range` also needs a constant step.
    "error_model": "numpy",
    "_nrt": False,
}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """A function that only other kernels call."""
    return cast(Function, njit(**OPTIONS, **_NO_WRAPPERS)(function))


def entry(**tables: Callable[[], NDArray[Any]]) -> Callable[[Function], Function]:
    """A kernel that Python calls, through `library.load`.

    Each parameter is annotated as `int`, `bool`, `float` (32 bits) or `Annotated[Memory, dtype]`. With a structured
    dtype the kernel gets one record, and otherwise a pointer. It returns an `int`, a `float` or nothing.

    `tables` make the values of the first parameters, which callers then leave out. They are made when the kernel is
    compiled and stored beside it, for arrays over the 1 MB that numba takes as a constant.
    """

    def mark(function: Function) -> Function:
        vars(function)["tables"] = tables
        return function

    return mark
