"""Vector operations for numba intrinsics, in LLVM forms that compile on any CPU.

Numba's own vectoriser cannot hold a tile of sums in registers, which is where the speed of the
cross-product kernels comes from.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

WORD = ir.IntType(64)
REAL = ir.DoubleType()
SHORT_REAL = ir.FloatType()
SHORT_WORD = ir.IntType(32)


@dataclass(frozen=True)
class Bits:
    """A vector of words on which Python's bitwise operators emit instructions."""

    builder: Any
    value: Any

    def __and__(self, other: "Bits") -> "Bits":
        return Bits(self.builder, self.builder.and_(self.value, other.value))

    def __or__(self, other: "Bits") -> "Bits":
        return Bits(self.builder, self.builder.or_(self.value, other.value))

    def __xor__(self, other: "Bits") -> "Bits":
        return Bits(self.builder, self.builder.xor(self.value, other.value))

    def __invert__(self) -> "Bits":
        return Bits(self.builder, self.builder.not_(self.value))


class Vectors:
    """Emits operations on vectors as wide as the target's registers."""

    def __init__(self, context: Any, builder: Any, element_bits: int = 64) -> None:
        self._context = context
        self._builder = builder
        _triple, _cpu, features = context.codegen().magic_tuple()
        self._has_avx512 = "+avx512f" in features.split(",")
        self.lanes = (512 if self._has_avx512 else 256) // element_bits

    def data(self, array_type: Any, array: Any) -> Any:
        """The address of an array's first element."""
        return self._context.make_array(array_type)(self._context, self._builder, array).data

    def offset(self, pointer: Any, elements: Any) -> Any:
        return self._builder.gep(pointer, [WORD(elements) if type(elements) is int else elements])

    def zeros(self, element: Any) -> Any:
        """A variable that starts at zero and will live in a register."""
        return cgutils.alloca_once_value(self._builder, ir.VectorType(element, self.lanes)(None))

    def load(self, pointer: Any, element: Any) -> Any:
        vector = ir.VectorType(element, self.lanes)
        return self._builder.load(self._builder.bitcast(pointer, vector.as_pointer()), align=4)

    def to_reals(self, integers: Any) -> Any:
        return self._builder.sitofp(integers, ir.VectorType(REAL, self.lanes))

    def add_to(self, pointer: Any, reals: Any) -> None:
        total = self._builder.fadd(self.load(pointer, reals.type.element), reals)
        self._builder.store(total, self._builder.bitcast(pointer, total.type.as_pointer()), align=4)

    def broadcast(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, self.lanes)(None)
        first = self._builder.insert_element(empty, scalar, SHORT_WORD(0))
        return self._builder.shuffle_vector(
            first, first, ir.VectorType(SHORT_WORD, self.lanes)(None)
        )

    def as_reals(self, words: Any) -> Any:
        element = REAL if words.type.element == WORD else SHORT_REAL
        return self._builder.bitcast(words, ir.VectorType(element, self.lanes))

    def interleave(self, even: Any, odd: Any, start: int) -> Any:
        """One vector of even[0], odd[0], even[1], odd[1] ..., from position `start`."""
        order = [i // 2 + i % 2 * self.lanes for i in range(start, start + self.lanes)]
        return self._builder.shuffle_vector(even, odd, ir.VectorType(SHORT_WORD, self.lanes)(order))

    def popcount(self, words: Any) -> Any:
        return self._call(f"llvm.ctpop.v{self.lanes}i64", words.type, words)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self._call(
            f"llvm.fmuladd.v{self.lanes}{a.type.element.intrinsic_name}", a.type, a, b, c
        )

    def sum_each(self, vectors: list[Any]) -> Any:
        """One vector of the sums of `lanes` vectors, by halving their number."""
        while len(vectors) > 1:
            picks = [
                ir.VectorType(SHORT_WORD, self.lanes)(list(range(start, 2 * self.lanes, 2)))
                for start in (0, 1)
            ]
            vectors = [
                self._builder.fadd(*(self._builder.shuffle_vector(a, b, pick) for pick in picks))
                for a, b in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        return vectors[0]

    def logic(self, rule: Callable[[Any, Any, Any], Any], a: Any, b: Any, c: Any) -> Any:
        """A bitwise rule of three inputs: one instruction on AVX-512."""
        if not self._has_avx512:
            return rule(*(Bits(self._builder, value) for value in (a, b, c))).value
        truth_table = SHORT_WORD(rule(0xF0, 0xCC, 0xAA) & 0xFF)
        return self._call("llvm.x86.avx512.pternlog.q.512", a.type, a, b, c, truth_table)

    def prefetch(self, pointer: Any, *, to_write: bool = True) -> None:
        address = self._builder.bitcast(pointer, cgutils.voidptr_t)
        for_writing, keep_close, is_data = SHORT_WORD(int(to_write)), SHORT_WORD(3), SHORT_WORD(1)
        self._call("llvm.prefetch.p0", ir.VoidType(), address, for_writing, keep_close, is_data)

    def _call(self, name: str, returns: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self._builder.module, signature, name)
        return self._builder.call(function, arguments)
