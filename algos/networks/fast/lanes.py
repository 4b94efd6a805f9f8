"""A Numba value of 64 floats, which LLVM keeps in the vector registers of any CPU.

Numba's own loops would go through memory for each term of a running sum.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model
from numba.np.arrayobj import populate_array

LANES = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZEROS = _VECTOR(None)
# tanh(x) / x as a ratio of polynomials in x², highest power first, for |x| up to TANH_REACH.
TANH_ABOVE = (105, 185640, 87297210, 15713497800, 1159525191825, 31623414322500, 213458046676875)
TANH_BELOW = (
    1,
    5460,
    4594590,
    1309458150,
    151242416325,
    6957151150950,
    102776096548125,
    213458046676875,
)
TANH_REACH = 7.5


class Lanes(types.Type):
    pass


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = Lanes("lanes")


@intrinsic
def zeros(_typing: Any) -> Any:
    return _lanes(), lambda *_: _ZEROS


@intrinsic
def load(_typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES], unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(matrix, types.intp, types.intp), emit


@intrinsic
def store(_typing: Any, matrix: Any, row: Any, column: Any, values: Any) -> Any:
    """matrix[row, column : column + LANES] = values, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.void(matrix, types.intp, types.intp, values), emit


@intrinsic
def matrix_at(_typing: Any, array: Any, start: Any, rows: Any, columns: Any) -> Any:
    """array.flat[start:] as a matrix, unchecked. `reshape` takes seconds longer to compile."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.make_array(array)(context, builder, arguments[0])
        view = context.make_array(signature.return_type)(context, builder)
        strides = builder.mul(arguments[3], whole.itemsize), whole.itemsize
        first = builder.gep(whole.data, [arguments[1]])
        populate_array(view, first, arguments[2:], strides, whole.itemsize, None)
        return view._getvalue()

    return types.float32[:, ::1](array, types.intp, types.intp, types.intp), emit


@intrinsic
def add_scaled(_typing: Any, total: Any, factor: Any, values: Any) -> Any:
    """total + factor * values, for one float `factor`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, factor, values = arguments
        first = builder.insert_element(_ZEROS, factor, ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, _ZEROS, ir.VectorType(ir.IntType(32), LANES)(None))
        fused = ["contract"]
        return builder.fadd(total, builder.fmul(factors, values, flags=fused), flags=fused)

    return _lanes(total, types.float32, values), emit


@intrinsic
def dot(_typing: Any, left: Any, right: Any) -> Any:
    """Adds up by halves. Left to choose the order, LLVM picks another for code from the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms = builder.fmul(*arguments)
        while half := terms.type.count // 2:
            places = ir.VectorType(ir.IntType(32), half)
            halves = (places([*range(start, start + half)]) for start in (0, half))
            terms = builder.fadd(*(builder.shuffle_vector(terms, terms, part) for part in halves))
        return builder.extract_element(terms, ir.IntType(32)(0))

    return types.float32(left, right), emit


@intrinsic
def gated(_typing: Any, values: Any, gate: Any) -> Any:
    """`values`, but 0 where `gate` is 0 or less. A NaN passes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, gate = arguments
        return builder.select(builder.fcmp_ordered("<=", gate, _ZEROS), _ZEROS, values)

    return _lanes(values, gate), emit


@intrinsic
def tanh(_typing: Any, values: Any) -> Any:
    """Lambert's continued fraction, to within 1e-6. A NaN passes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = arguments[0]
        for test, bound in ((">", _all(TANH_REACH)), ("<", _all(-TANH_REACH))):
            x = builder.select(builder.fcmp_ordered(test, x, bound), bound, x)
        square, fused = builder.fmul(x, x), ["contract"]

        def polynomial(coefficients: tuple[int, ...]) -> Any:
            total, *others = (_all(value / coefficients[-1]) for value in coefficients)
            for term in others:
                total = builder.fadd(builder.fmul(total, square, flags=fused), term, flags=fused)
            return total

        return builder.fdiv(builder.fmul(x, polynomial(TANH_ABOVE)), polynomial(TANH_BELOW))

    return _lanes(values), emit


@intrinsic
def tanh_slope(_typing: Any, values: Any, results: Any) -> Any:
    """values * (1 - results²)"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, results = arguments
        return builder.fmul(values, builder.fsub(_all(1), builder.fmul(results, results)))

    return _lanes(values, results), emit


@intrinsic
def nonzero_bits(_typing: Any, values: Any) -> Any:
    """An integer whose bit i says whether values[i] is other than 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        nonzero = builder.fcmp_unordered("!=", arguments[0], _ZEROS)
        return builder.bitcast(nonzero, ir.IntType(LANES))

    return types.uint64(values), emit


def _all(value: float) -> Any:
    return _VECTOR([float(value)] * LANES)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, kind, matrix, arguments[1:3])
    return builder.bitcast(first, _VECTOR.as_pointer())
