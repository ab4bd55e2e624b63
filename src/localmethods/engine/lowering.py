"""Teaches Numba the lanes type, and how a function on lanes becomes LLVM instructions."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba.core import cgutils, config, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from localmethods.engine.jit import Function

WIDTH = 16
"""Lanes of 64-bit numbers. Trees are laid out by it, so it is the same on every machine."""


def _two_registers_of_float32() -> int:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 32 if "+avx512f" in features else 16


SINGLE_WIDTH = _two_registers_of_float32()
"""Lanes of 32-bit numbers."""


def width_of(itemsize: int) -> int:
    """Return the number of lanes for numbers of this many bytes."""
    return SINGLE_WIDTH if itemsize == 4 else WIDTH


class LanesType(types.Type):  # type: ignore[misc]
    """Numba's type for ``width`` numbers, or truth values, held in registers."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def lanes_of(dtype: Any) -> LanesType:
    """Return the lanes type for a Numba number type."""
    return LanesType(dtype, width_of(dtype.bitwidth // 8))


class Emitter(NamedTuple):
    """Writes the instructions for one call."""

    context: Any
    builder: Any
    argument_types: Sequence[Any]
    result_type: Any

    def convert(self, value: Any, source: Any, target: Any) -> Any:
        """Cast a number to another type, or spread it over lanes."""
        if isinstance(source, LanesType):
            return value
        if not isinstance(target, LanesType):
            return self.context.cast(self.builder, value, source, target)
        empty = ir.Constant(self.context.get_value_type(target), ir.Undefined)
        number = self.convert(value, source, target.dtype)
        one = self.builder.insert_element(empty, number, ir.Constant(ir.IntType(32), 0))
        return self.shuffle(one, one, [0] * target.width)

    def shuffle(self, a: Any, b: Any, picks: Iterable[int]) -> Any:
        """Pick lanes from ``a`` followed by ``b``."""
        mask = ir.Constant(ir.VectorType(ir.IntType(32), a.type.count), list(picks))
        return self.builder.shuffle_vector(a, b, mask)

    def pointer(self, array: Any, offset: Any) -> Any:
        """Point at the lanes of the call's first argument that begin at ``offset``."""
        array_type, offset_type = self.argument_types[:2]
        lanes = lanes_of(array_type.dtype)
        view = self.context.make_array(array_type)(self.context, self.builder, array)
        offset = self.convert(offset, offset_type, types.intp)
        if self.context.enable_boundscheck:
            last = self.builder.add(offset, offset.type(lanes.width - 1))
            for end in (offset, last):
                cgutils.do_boundscheck(self.context, self.builder, end, view.nitems)
        address = self.builder.gep(view.data, [offset])
        return self.builder.bitcast(address, self.context.get_value_type(lanes).as_pointer())

    def intrinsic(self, name: str, operands: Sequence[Any], fastmath: Sequence[str] = ()) -> Any:
        """Call one of LLVM's floating-point functions."""
        kind = operands[0].type
        is_vector = isinstance(kind, ir.VectorType)
        suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
        function = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(kind, [kind] * len(operands)),
            f"llvm.{name}.{suffix}",
        )
        return self.builder.call(function, operands, fastmath=fastmath)


def lowered(
    lower: Callable[..., Any], returns: Callable[..., Any], lanes_only: bool = False
) -> Callable[[Function], Function]:
    """Compile calls to the decorated function with ``lower(emitter, *arguments)``.

    ``returns`` maps the arguments' types to the result's. With ``lanes_only``, calls in which no
    argument is lanes keep the meaning that Numba gives them.
    """

    def register(function: Function) -> Function:
        class Template(AbstractTemplate):  # type: ignore[misc]
            key = function

            def generic(self, arguments: Any, keywords: Any) -> Any:
                if lanes_only and not any(isinstance(kind, LanesType) for kind in arguments):
                    return None
                arguments = [types.unliteral(kind) for kind in arguments]
                return signature(returns(*arguments), *arguments)

        def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
            return lower(Emitter(context, builder, call.args, call.return_type), *values)

        infer_global(function, types.Function(Template))
        patterns: list[tuple[Any, ...]] = [(types.VarArg(types.Any),)]
        if lanes_only:
            number = types.Number
            patterns = [
                (LanesType,),
                (LanesType, LanesType),
                (LanesType, number),
                (number, LanesType),
            ]
        for pattern in patterns:
            lower_builtin(function, *pattern)(generate)
        return function

    return register


def elementwise(
    lower: Callable[..., Any], lanes_only: bool = False, gives_mask: bool = False
) -> Callable[[Function], Function]:
    """Like `lowered`, for a function that works lane by lane on any mix of lanes and numbers."""

    def common(*kinds: Any) -> Any:
        lanes = [kind for kind in kinds if isinstance(kind, LanesType)]
        if not lanes:
            return types.float64
        numbers = [kind for kind in lanes if kind.dtype != types.boolean]
        if numbers or len(lanes) == len(kinds):
            return (numbers or lanes)[0]
        return LanesType(types.float64, lanes[0].width)

    def returns(*kinds: Any) -> Any:
        return LanesType(types.boolean, common(*kinds).width) if gives_mask else common(*kinds)

    def lower_alike(emit: Emitter, *values: Any) -> Any:
        target = common(*emit.argument_types)
        return lower(
            emit,
            *(
                value if kind == types.boolean else emit.convert(value, kind, target)
                for value, kind in zip(values, emit.argument_types, strict=True)
            ),
        )

    return lowered(lower_alike, returns, lanes_only)
