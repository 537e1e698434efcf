"""Compiles a module's entries to machine code that runs without numba. As a program, it writes the result to stdout."""

import importlib
import inspect
import re
import sys
from pathlib import Path
from typing import Any, get_args

import llvmlite.binding as llvm
import msgspec
import numba
import numpy as np
from numba.core import types

from soundpost.native.compiled import HEADER_BYTES, PREFIX, SOURCES, WIDE_CPU, Compiled, Signature, digest, target_cpu

_NUMBERS = {int: types.int64, bool: types.boolean, float: types.float32}
_LLVM_NAMES = {
    types.none: "void",
    types.boolean: "i8",
    types.int32: "i32",
    types.int64: "i64",
    types.float32: "float",
    types.float64: "double",
}


def _numba_type(annotation: Any) -> Any:
    if annotation in _NUMBERS:
        return _NUMBERS[annotation]
    dtype = np.dtype(get_args(annotation)[1])
    element = numba.from_dtype(dtype)
    return element if dtype.names else types.CPointer(element)  # type: ignore[no-untyped-call]


def _as_c_function(name: str, inner: str, signature: Signature) -> str:
    """It takes arrays as Python objects, whose data's address follows their header.

    numba's calling convention puts two pointers, for the result and an exception, before a function's arguments.
    """
    parameters = [f"{kind} %a{number}" for number, kind in enumerate(signature.parameters)]
    arrays = [number for number, kind in enumerate(signature.parameters) if kind == "ptr"]
    loads = "\n".join(
        f"%field{n} = getelementptr i8, ptr %a{n}, i64 {HEADER_BYTES}\n%a{n}.data = load ptr, ptr %field{n}"
        for n in arrays
    )
    arguments = [parameter + ".data" * (number in arrays) for number, parameter in enumerate(parameters)]
    result = signature.result
    ending = "ret void" if result == "void" else f"%value = load {result}, ptr %result\nret {result} %value"
    return f"""
        define {result} @{PREFIX}{name}({", ".join(parameters)}) {{
            %result = alloca i64
            %error = alloca ptr
            {loads}
            call i32 @"{inner}"({", ".join(["ptr %result", "ptr %error", *arguments])})
            {ending}
        }}"""


def _translated(name: str, entry: Any) -> tuple[llvm.ModuleRef, Signature]:
    annotations = [parameter.annotation for parameter in inspect.signature(entry.py_func).parameters.values()]
    arguments = tuple(map(_numba_type, annotations))
    entry.compile(arguments)
    result = entry.overloads[arguments]
    signature = Signature(
        parameters=[_LLVM_NAMES.get(argument, "ptr") for argument in arguments],
        dtypes=[None if kind in _NUMBERS else np.dtype(get_args(kind)[1]).str for kind in annotations],
        result=_LLVM_NAMES[types.unliteral(result.signature.return_type)],  # type: ignore[no-untyped-call]
        tables=[np.ascontiguousarray(make()).data.cast("B") for make in entry.tables.values()],
    )
    # numba aligns a table to its element only, and then half of all vector loads would straddle two cache lines.
    text = re.sub(r"(?m)^(@\.const\.array.*, align )\d+$", r"\g<1>64", result.library.get_llvm_str())
    module = llvm.parse_assembly(text + _as_c_function(name, result.fndesc.mangled_name, signature))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != PREFIX + name:
            value.linkage = llvm.Linkage.internal
    return module, signature


def _is_entry(member: Any, source: str) -> bool:
    return hasattr(member, "tables") and member.__module__ == source


def _optimised(source: str) -> tuple[llvm.ModuleRef, llvm.TargetMachine, dict[str, Signature]]:
    """The entries of the module named `source` as one LLVM module, the machine it is tuned for, and their types."""
    members = vars(importlib.import_module(source))
    parts = {name: _translated(name, member) for name, member in members.items() if _is_entry(member, source)}
    module, *others = (part for part, _ in parts.values())
    for other in others:
        module.link_in(other)
    target = llvm.Target.from_triple(llvm.get_process_triple())
    features = "+avx512vnni,+fast-dpwssd,-prefer-256-bit" if target_cpu() == WIDE_CPU else ""
    machine = target.create_target_machine(target_cpu(), features, opt=2, reloc="pic", codemodel="small")
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    needed = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    if runtime := [name for name in needed if re.match("numba|NRT|_?Py", name)]:
        raise TypeError(f"{source} needs numba's runtime for {', '.join(runtime)}")
    return module, machine, {name: signature for name, (_, signature) in parts.items()}


def build(source: str) -> bytes:
    module, machine, entries = _optimised(source)
    files = [Path(file) for imported in list(sys.modules.values()) if (file := getattr(imported, "__file__", None))]
    ours = [file.relative_to(SOURCES).as_posix() for file in files if file.is_relative_to(SOURCES)]
    return msgspec.msgpack.encode(Compiled(machine.emit_object(module), entries, {name: digest(name) for name in ours}))


if __name__ == "__main__":
    sys.stdout.buffer.write(build(sys.argv[1]))
