"""A vector of integers or of float32 as a numba type.

numba widens scalar integers to 64 bits, and LLVM vectorises a loop only when it can prove that safe. Arithmetic on
`Lanes` keeps its width, wraps on overflow, and is portable LLVM vector code by construction. A scalar operand applies
to every lane. Memory is a pointer or a contiguous array, indexed flat and without bounds checks.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from soundpost.native.compiled import WIDE_CPU, target_cpu

Vector = Any

LANES = 16 if target_cpu() == WIDE_CPU else 8
"""Of 32 bits, that the machine takes at a time: one register on x86, and two on ARM. Results never depend on it."""

_REORDER = ("reassoc", "contract")


def _primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`definition` takes numba types, and returns the result's type and a function that emits its code."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


class Lanes(types.Type):
    def __init__(self, bits: int, count: int, *, floats: bool = False) -> None:
        self.bits, self.count, self.floats = bits, count, floats
        self.llvm = ir.VectorType(ir.FloatType() if floats else ir.IntType(bits), count)
        self.suffix = f"v{count}{'f' if floats else 'i'}{bits}"
        super().__init__(self.suffix)


def _lanes(element, count):
    return Lanes(element.bitwidth, count, floats=element == types.float32)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager, lanes):
        super().__init__(manager, lanes, lanes.llvm)


def _index(number):
    return ir.Constant(ir.IntType(32), number)


def _shuffle(builder, vector, order, second=None):
    order = list(order)
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, second or vector, mask)


def _unzip(builder, vector):
    return [_shuffle(builder, vector, range(half, vector.type.count, 2)) for half in (0, 1)]


def _resize(builder, value, target):
    """Converts a scalar or a vector. An integer is sign-extended or truncated."""
    old, new = (getattr(kind, "element", kind) for kind in (value.type, target))
    if not isinstance(new, ir.IntType):
        return builder.sitofp(value, target) if isinstance(old, ir.IntType) else builder.fptrunc(value, target)
    if not isinstance(old, ir.IntType):
        return builder.fptosi(value, target)
    return builder.sext(value, target) if new.width > old.width else builder.trunc(value, target)


def _spread(builder, value, lanes):
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(lanes.llvm(None), _resize(builder, value, lanes.llvm.element), _index(0))
    return _shuffle(builder, first, [0] * lanes.count)


def _address(context, builder, kind, target, memory, at):
    if isinstance(kind, types.Array):  # A table, or a record's field.
        memory = context.make_array(kind)(context, builder, memory).data
    return builder.bitcast(builder.gep(memory, [at]), target.as_pointer())


def _call(builder, name, result, *arguments, fastmath=()):
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=signature), arguments, fastmath=fastmath)


@_primitive
def scratch(_, dtype, size):
    """Uninitialised memory on the stack, which lasts until the calling kernel returns."""
    if not isinstance(size, types.IntegerLiteral):
        return None

    def emit(context, builder, signature, values):
        with builder.goto_entry_block():  # Within a loop, each pass would take more of the stack.
            memory = builder.alloca(context.get_value_type(dtype.dtype), size.literal_value)
        memory.align = 64
        return memory

    return types.CPointer(dtype.dtype)(dtype, size), emit


@_primitive
def offset(_, memory, at):
    """A pointer to element `at`."""

    def emit(context, builder, signature, values):
        return _address(context, builder, memory, context.get_value_type(memory.dtype), *values)

    return types.CPointer(memory.dtype)(memory, types.intp), emit


@_primitive
def load(_, memory, at, count):
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = _lanes(memory.dtype, count.literal_value)

    def emit(context, builder, signature, values):
        return builder.load(_address(context, builder, memory, lanes.llvm, *values[:2]), align=lanes.bits // 8)

    return lanes(memory, types.intp, count), emit


@_primitive
def store(_, memory, at, vector):
    """Lanes are converted to the memory's type."""
    stored = _lanes(memory.dtype, vector.count)

    def emit(context, builder, signature, values):
        address = _address(context, builder, memory, stored.llvm, *values[:2])
        builder.store(_resize(builder, values[2], stored.llvm), address, align=stored.bits // 8)

    return types.void(memory, types.intp, vector), emit


@_primitive
def prefetch(_, memory, at):
    """Asks for a cache line that will be read soon."""

    def emit(context, builder, signature, values):
        address = _address(context, builder, memory, ir.IntType(8), *values)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _index(0), _index(3), _index(1))

    return types.void(memory, types.intp), emit


@_primitive
def as_pairs(_, memory):
    """int16 memory as int32, with the earlier of two elements in the low half."""
    pairs = types.CPointer(types.int32)
    return pairs(memory), lambda context, builder, _, values: builder.bitcast(values[0], context.get_value_type(pairs))


@_primitive
def transpose(_, source, stride, target, pitch, count):
    """Writes a square's columns `pitch` apart. Its `count` rows, a power of two, lie `stride` apart."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    size = count.literal_value
    lanes, half = _lanes(source.dtype, size), size // 2
    zips = [[start + n // 2 + n % 2 * size for n in range(size)] for start in (0, half)]

    def emit(context, builder, signature, values):
        word = ir.IntType(64)
        starts = [builder.mul(values[1], word(n)) for n in range(size)]
        rows = [builder.load(_address(context, builder, source, lanes.llvm, values[0], at), align=2) for at in starts]
        for _ in range(half.bit_length()):
            rows = [_shuffle(builder, rows[n], order, rows[half + n]) for n in range(half) for order in zips]
        for n, row in enumerate(rows):
            at = builder.mul(values[3], word(n))
            builder.store(row, _address(context, builder, target, lanes.llvm, values[2], at), align=2)

    return types.void(source, types.intp, target, types.intp, count), emit


@_primitive
def zeros(_, dtype, count):
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = _lanes(dtype.dtype, count.literal_value)
    return lanes(dtype, count), lambda *_: lanes.llvm(None)


@_primitive
def widen(_, vector):
    """Twice the bits in each lane."""
    wide = Lanes(2 * vector.bits, vector.count)
    return wide(vector), lambda context, builder, signature, values: builder.sext(values[0], wide.llvm)


@_primitive
def reverse(_, vector):
    return vector(vector), lambda _, builder, __, values: _shuffle(builder, values[0], range(vector.count)[::-1])


@_primitive
def unzip(_, vector):
    """Its even lanes and its odd ones."""
    halves = types.UniTuple(Lanes(vector.bits, vector.count // 2, floats=vector.floats), 2)

    def emit(context, builder, signature, values):
        return context.make_tuple(builder, halves, _unzip(builder, values[0]))

    return halves(vector), emit


@_primitive
def add_products(_, sums, pairs, memory, at):
    """Adds pairs[2n]·memory[at] + pairs[2n + 1]·memory[at + 1], all int16, to lane n of the int32 `sums`.

    LLVM finds each chip's instruction for this only in its own form. Both forms give the same bits.
    """
    wide = Lanes(32, pairs.count)

    def as_pmaddwd(context, builder, signature, values):
        pair = builder.load(_address(context, builder, memory, ir.IntType(32), *values[2:]), align=2)
        repeated = builder.bitcast(_spread(builder, pair, sums), pairs.llvm)
        products = builder.mul(builder.sext(values[1], wide.llvm), builder.sext(repeated, wide.llvm))
        return builder.add(values[0], builder.add(*_unzip(builder, products)))

    def as_smlal(context, builder, signature, values):
        pair = builder.load(_address(context, builder, memory, Lanes(16, 2).llvm, *values[2:]), align=2)
        result = values[0]
        for half, factors in enumerate(_unzip(builder, values[1])):
            repeated = builder.sext(_shuffle(builder, pair, [half] * sums.count), sums.llvm)
            result = builder.add(result, builder.mul(builder.sext(factors, sums.llvm), repeated))
        return result

    return sums(sums, pairs, memory, types.intp), as_smlal if platform.machine() in ("aarch64", "arm64") else as_pmaddwd


@_primitive
def bit_length(_, number):
    def emit(context, builder, signature, values):
        word = ir.IntType(64)
        return builder.sub(word(64), builder.ctlz(values[0], ir.IntType(1)(0)))

    return types.int64(types.int64), emit


def _reduction(of_integers, of_floats):
    @_primitive
    def reduce(_, vector):
        def emit(context, builder, signature, values):
            element = vector.llvm.element
            if not vector.floats:
                function = f"llvm.vector.reduce.{of_integers}.{vector.suffix}"
                return _resize(builder, _call(builder, function, element, values[0]), ir.IntType(64))
            start = [element(-0.0)] if of_floats == "fadd" else []
            function = f"llvm.vector.reduce.{of_floats}.{vector.suffix}"
            return _call(builder, function, element, *start, values[0], fastmath=(*_REORDER, "nnan"))

        return (types.float32 if vector.floats else types.int64)(vector), emit

    return reduce


total, largest, smallest = _reduction("add", "fadd"), _reduction("smax", "fmax"), _reduction("smin", "fmin")


@_primitive
def convert(_, vector, dtype):
    """The same values in lanes of another type. A float loses its fraction, and an integer its high bits."""
    lanes = _lanes(dtype.dtype, vector.count)
    return lanes(vector, dtype), lambda context, builder, signature, values: _resize(builder, values[0], lanes.llvm)


@_primitive
def reinterpret(_, vector, dtype):
    """The same bits in lanes of another type, of which there may be more or fewer."""
    lanes = _lanes(dtype.dtype, vector.count * vector.bits // dtype.dtype.bitwidth)
    return lanes(vector, dtype), lambda context, builder, signature, values: builder.bitcast(values[0], lanes.llvm)


@_primitive
def sqrt(_, vector):
    def emit(context, builder, signature, values):
        return _call(builder, f"llvm.sqrt.{vector.suffix}", vector.llvm, values[0])

    return vector(vector), emit


@_primitive
def where(_, mask, chosen, other):
    """`mask` comes from a comparison. One of the two choices may be a scalar."""
    lanes = chosen if isinstance(chosen, Lanes) else other

    def emit(context, builder, signature, values):
        holds = builder.icmp_signed("<", values[0], mask.llvm(None))
        return builder.select(holds, *(_spread(builder, value, lanes) for value in values[1:]))

    return lanes(mask, chosen, other), emit


def _operation(instruction, result, *symbols):
    """Teaches numba that these operators or functions apply `instruction` lane by lane."""

    def operand(*operands):
        return next((operand for operand in operands if isinstance(operand, Lanes)), None)

    def emit(context, builder, signature, values):
        lanes = operand(*signature.args)
        return instruction(builder, lanes, *(_spread(builder, value, lanes) for value in values))

    def typer(left, right):
        return None if (lanes := operand(left, right)) is None else result(lanes)

    for symbol in symbols:
        type_callable(symbol)(lambda _: typer)
        for operands in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
            lower_builtin(symbol, *operands)(emit)


def _arithmetic(of_integers, of_floats, *symbols):
    def instruction(builder, lanes, left, right):
        if lanes.floats:
            return getattr(builder, of_floats)(left, right, flags=_REORDER)
        return getattr(builder, of_integers)(left, right)

    _operation(instruction, lambda lanes: lanes, *symbols)


def _comparison(sign, symbol):
    """Gives integer lanes of the same width: -1 where it holds, and otherwise 0."""

    def mask(lanes):
        return Lanes(lanes.bits, lanes.count)

    def instruction(builder, lanes, left, right):
        compare = builder.fcmp_ordered if lanes.floats else builder.icmp_signed
        return builder.sext(compare(sign, left, right), mask(lanes).llvm)

    _operation(instruction, mask, symbol)


def _extreme(sign, symbol):
    def instruction(builder, lanes, left, right):
        if lanes.floats:
            return _call(
                builder, f"llvm.{symbol.__name__}num.{lanes.suffix}", lanes.llvm, left, right, fastmath=["nnan"]
            )
        return builder.select(builder.icmp_signed(sign, left, right), left, right)

    _operation(instruction, lambda lanes: lanes, symbol)


_extreme(">", max)
_extreme("<", min)
_comparison(">", operator.gt)
_comparison("<", operator.lt)
_comparison("==", operator.eq)
_arithmetic("add", "fadd", operator.add, operator.iadd)
_arithmetic("sub", "fsub", operator.sub, operator.isub)
_arithmetic("mul", "fmul", operator.mul, operator.imul)
_arithmetic(None, "fdiv", operator.truediv)
_arithmetic("and_", None, operator.and_)
_arithmetic("or_", None, operator.or_)
_arithmetic("shl", None, operator.lshift)
_arithmetic("ashr", None, operator.rshift)
