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
from numba import types

from soundpost.native.compiled import HEADER_BYTES, PREFIX, SOURCES, WIDE_CPU, Compiled, Signature, digest, target_cpu
from soundpost.native.kernel import OPTIONS

_NUMBERS = {
    None: (types.none, "void"),
    bool: (types.boolean, "i8"),
    int: (types.int64, "i64"),
    float: (types.float32, "float"),
}


def _types(annotation: Any) -> tuple[Any, str]:
    """In numba and in LLVM."""
    if annotation in _NUMBERS:
        return _NUMBERS[annotation]
    dtype = np.dtype(get_args(annotation)[1])
    element = numba.from_dtype(dtype)
    return element if dtype.names else types.CPointer(element), "ptr"  # type: ignore[no-untyped-call]


def _taking_arrays(name: str, inner: str, signature: Signature) -> str:
    """A function that calls `inner` with the address of each numpy array's data, which follows the object's header.

    Asking numpy for it from Python would take longer than many kernels do.
    """
    parameters = [f"{kind} %a{number}" for number, kind in enumerate(signature.parameters)]
    arrays = [number for number, kind in enumerate(signature.parameters) if kind == "ptr"]
    loads = "\n".join(
        f"%field{n} = getelementptr i8, ptr %a{n}, i64 {HEADER_BYTES}\n%a{n}.data = load ptr, ptr %field{n}"
        for n in arrays
    )
    arguments = ", ".join(parameter + ".data" * (number in arrays) for number, parameter in enumerate(parameters))
    result = signature.result
    call = f'call {result} @"{inner}"({arguments})'
    ending = f"{call}\nret void" if result == "void" else f"%value = {call}\nret {result} %value"
    return f"define {result} @{PREFIX}{name}({', '.join(parameters)}) {{\n{loads}\n{ending}\n}}"


def _translated(name: str, entry: Any) -> tuple[llvm.ModuleRef, Signature]:
    annotations = inspect.get_annotations(entry)
    result, result_name = _types(annotations.pop("return"))
    arguments, names = zip(*map(_types, annotations.values()), strict=True)
    compiled = numba.cfunc(result(*arguments), **OPTIONS)(entry)
    signature = Signature(
        parameters=list(names),
        dtypes=[None if kind in _NUMBERS else np.dtype(get_args(kind)[1]).str for kind in annotations.values()],
        result=result_name,
        tables=[np.ascontiguousarray(make()).data.cast("B") for make in entry.tables.values()],
    )
    # numba aligns a table to its element only, and then half of all vector loads would straddle two cache lines.
    text = re.sub(r"(?m)^(@\.const\.array.*, align )\d+$", r"\g<1>64", compiled.inspect_llvm())
    text = text.replace("{ noinline }", "{ alwaysinline }")  # So LLVM sees that the code for exceptions is never run.
    module = llvm.parse_assembly(text + _taking_arrays(name, compiled.native_name, signature))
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
