"""Run a JAX answer as one traced program. A plain call compiles each operation separately.

A check's arrays are so small that compiling takes nearly all the time. So a small program runs in
StableHLO's reference interpreter, which jaxlib includes, and only the others are compiled.
"""

import io
import math
import re
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any

import numpy as np

from d2lmini.checks.mistakes import Mistake

MAX_CACHED_PROGRAMS = 64
COMPILER_OPTIONS = {"xla_backend_optimization_level": 0}  # halves the time to compile
# The interpreter aborts the process on an operation or a type that it lacks, so these are listed.
INTERPRETED_OPERATIONS = set(
    """
    builtin.module func.func func.call func.return abs add and bitcast_convert broadcast_in_dim
    compare concatenate constant convert divide dot_general dynamic_slice dynamic_update_slice
    gather iota maximum minimum multiply negate not or pad reduce reshape return reverse scatter
    select shift_left shift_right_logical slice sort sqrt subtract transpose while xor
    """.split()
)
INTERPRETED_TYPES = {"i1", "i32", "ui32", "ui64", "f32"}
MAX_INTERPRETED_SIZE = 200  # entries of one array
# A loop in a jaxpr may be long. The generator's own is short, and exists only in StableHLO.
LOOP_PATTERN = re.compile(r"\b(scan|while)\[")

# Keyed by the traced program. `jax.jit` keys by the function, and misses a change to its helpers.
_programs: dict[tuple[str, Any, Any], Any] = {}


def jitted(function: Callable[..., Any], *args: Any) -> Any:
    """Return `function(*args)`, traced if that is possible. `args` are arrays or pytrees."""
    import jax

    try:
        with redirect_stdout(io.StringIO()) as printed:
            traced = jax.jit(lambda *tracers: function(*tracers), keep_unused=True).trace(*args)
        if not printed.getvalue():
            return _run_program(traced, args)
    except Exception as error:
        if isinstance(error, Mistake) and not (error.__context__ or printed.getvalue()):
            raise  # it is not caused by tracing
    # It may be right without being traceable. And an error or a `print` should show real values.
    return function(*jax.device_put(args))


def _run_program(traced: Any, args: tuple[Any, ...]) -> Any:
    import jax

    lowered = traced.lower()
    with suppress(Exception):  # an older jaxlib has no interpreter
        if _is_interpretable(lowered.compiler_ir("stablehlo"), traced.jaxpr):
            results = _interpret_program(lowered, args)
            # XLA may simplify a NaN away, as in `mask * x`, so only it decides about those.
            if all(np.isfinite(each).all() for each in results):
                return jax.tree.unflatten(lowered.out_tree, jax.device_put(results))
    key = lowered.as_text(), lowered.in_tree, lowered.out_tree
    if key not in _programs:
        if len(_programs) >= MAX_CACHED_PROGRAMS:
            _programs.clear()
        _programs[key] = lowered.compile(COMPILER_OPTIONS)
    return _programs[key](*args)


def _is_interpretable(module: Any, jaxpr: Any) -> bool:
    """Return whether the interpreter supports the StableHLO `module`, and is quicker than XLA."""
    from jaxlib.mlir import ir

    names, types = set(), set()

    def record_operation(operation: Any) -> Any:
        name, used = operation.name, [x.type for x in (*operation.operands, *operation.results)]
        has_float = any(str(each.element_type) == "f32" for each in used)
        # An integer division aborts for a 0, and a sort of floats orders NaN unlike XLA.
        is_excluded = name == ("stablehlo.sort" if has_float else "stablehlo.divide")
        names.add("excluded" if is_excluded else name)
        types.update(used)
        return ir.WalkResult.ADVANCE

    module.operation.walk(record_operation)
    return (
        {name.removeprefix("stablehlo.") for name in names} <= INTERPRETED_OPERATIONS
        and all(str(each.element_type) in INTERPRETED_TYPES for each in types)
        and all(0 < math.prod(each.shape) <= MAX_INTERPRETED_SIZE for each in types)
        and not ("stablehlo.while" in names and LOOP_PATTERN.search(str(jaxpr)))
    )


def _interpret_program(lowered: Any, args: tuple[Any, ...]) -> list[Any]:
    """Return the leaves of the result as NumPy arrays."""
    import jax
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    module = lowered.compiler_ir("stablehlo")
    input_types, output_types = map(jax.tree.leaves, (lowered.in_avals, lowered.out_info))
    pairs = zip(jax.tree.leaves(args), input_types, strict=True)
    with module.context, ir.Location.unknown():
        arrays = (np.array(x, each.dtype, order="C") for x, each in pairs)
        inputs = [ir.DenseElementsAttr.get(x, signless=x.dtype.kind != "u") for x in arrays]
        outputs = zip(stablehlo.eval_module(module, inputs), output_types, strict=True)
        return [np.array(x, each.dtype).reshape(each.shape) for x, each in outputs]
