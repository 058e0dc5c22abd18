"""Find the misuses of automatic differentiation and random keys that an answer's source shows."""

import ast
import re
from collections.abc import Iterator

from d2lmini.checks.diagnosis.syntax import (
    Finding,
    contains_node,
    find_calls,
    find_loops,
    find_nodes,
    get_function_name,
    make_finding,
)
from d2lmini.checks.static_analysis import find_bound_names, find_nonlocal_names

LATE_STEP = (
    "`{0}` is outside the loop that calls `{1}`, so the parameters are not updated after each "
    "minibatch."
)
EARLY_STEP = "`{0}` comes before `backward` has computed the gradients."
EARLY_RESET = "`{0}` clears the gradients after `backward`, before `step` has used them."
LATE_RESET = (
    "`{0}` is outside the loop that calls `backward`, which adds to the old gradients. Clear them "
    "for each minibatch."
)
NO_RESET = (
    "`backward` adds to the old gradients, and nothing in its loop clears them. Call `zero_grad` "
    "for each minibatch."
)
UNRECORDED = "is computed outside the `with` block, so it is not recorded and has no gradient."
REUSED_KEY = (
    "`{0}` gets the same key in every iteration, and so the same random numbers. "
    "`jax.random.split` makes new keys."
)
RESPLIT_KEY = (
    "`{0}` splits the same `{1}` in every iteration, and so gives the same keys. Store one of the "
    "new keys in `{1}`."
)
SWAPPED_LOOPS = (
    "`{0}` runs all the epochs on one minibatch of `{1}`, before the next. An epoch is one pass "
    "through all the minibatches."
)
SHARED_TAPE = "This tape is made once, outside the loop, and can be used once. Make one per step."
UPDATE_NAMES = "step", "apply", "apply_gradients", "update", "optimizer"


def iter_training_findings(definition: ast.AST) -> Iterator[Finding]:
    for function in find_nodes(definition, ast.FunctionDef):
        if len(find_nodes(function, ast.FunctionDef)) == 1:  # only then do its lines run in order
            yield from _iter_step_findings(function)
            yield from _iter_recording_findings(function)
    yield from _iter_reused_keys(definition)
    for loop in find_nodes(definition, ast.For):
        if isinstance(loop.target, ast.Tuple) and "epoch" not in ast.unparse(loop.iter):
            inner_loops = (x.iter for x in loop.body if isinstance(x, ast.For))
            for node in (*inner_loops, *find_calls(loop, "fit")):
                is_minibatch = re.fullmatch(r"loader|dataset|get_batches.*", ast.unparse(loop.iter))
                if is_minibatch and "epoch" in ast.unparse(node):
                    yield make_finding(SWAPPED_LOOPS, node, loop.iter)


def _iter_step_findings(function: ast.FunctionDef) -> Iterator[Finding]:
    """Check the order of `zero_grad`, `backward` or a tape's `gradient`, and the update."""
    steps, resets = find_calls(function, *UPDATE_NAMES), find_calls(function, "zero_grad")
    backwards = find_calls(function, "backward", "gradient")
    if len(steps) != 1 or len(backwards) != 1 or len(resets) > 1:
        return
    step, backward = steps[0], backwards[0]
    loops = [loop for loop in find_loops(function) if contains_node(loop, backward)]
    name = get_function_name(backward)
    has_minibatches = loops and isinstance(getattr(loops[-1], "target", None), ast.Tuple)
    if step.lineno < backward.lineno and name == "backward":
        yield make_finding(EARLY_STEP, step)
    elif has_minibatches and not contains_node(loops[-1], step):
        yield make_finding(LATE_STEP, step, ast.Name(name))
    elif resets and backward.lineno < resets[0].lineno < step.lineno:
        yield make_finding(EARLY_RESET, resets[0])
    elif loops and ast.unparse(step).endswith(".step()") and not find_calls(function, "record"):
        has_own_reset = any(node.attr == "grad" for node in find_nodes(function, ast.Attribute))
        if not has_own_reset and not any(contains_node(loops[-1], x) for x in resets):
            yield make_finding(LATE_RESET, *resets) if resets else make_finding(NO_RESET, backward)


def _iter_recording_findings(function: ast.FunctionDef) -> Iterator[Finding]:
    """Check that the forward pass and the loss are inside the `with` block that records them."""
    blocks = [
        block
        for block in find_nodes(function, ast.With)
        if find_calls(block.items[0], "GradientTape", "record")
    ]
    if len(blocks) != 1:
        return
    block, assignments = blocks[0], find_nodes(function, ast.Assign)
    if any(find_calls(loop, "gradient") for loop in find_loops(block)):
        if "persistent" not in ast.unparse(block.items[0]):
            yield block, SHARED_TAPE
    targets = [call.args[0] for call in find_calls(function, "gradient") if call.args]
    targets += [getattr(call.func, "value", call) for call in find_calls(function, "backward")]
    recorded = find_bound_names(block)
    for target in targets:
        if isinstance(target, ast.BinOp | ast.Call) and not contains_node(block, target):
            yield make_finding(f"`{{0}}` {UNRECORDED}", target)
        elif isinstance(target, ast.Name):
            sources = [x for x in assignments if _assigns(x, {target.id}, before=target.lineno)]
            is_outside = sources and not contains_node(block, sources[-1])
            # Before the block, it may only initialise a sum.
            if is_outside and (sources[-1].lineno > block.lineno or target.id not in recorded):
                yield make_finding(f"`{{0}}` {UNRECORDED}", sources[-1])
    inputs = find_nonlocal_names(block)
    for statement in (x for x in assignments if _assigns(x, inputs, before=block.lineno)):
        if find_calls(statement.value, "net", "model"):
            yield make_finding(f"The forward pass `{{0}}` {UNRECORDED}", statement.value)


def _assigns(statement: ast.Assign, names: set[str], before: int) -> bool:
    return statement.lineno < before and bool(find_bound_names(statement) & names)


def _iter_reused_keys(definition: ast.AST) -> Iterator[Finding]:
    """Find a loop that draws from, or splits, the same JAX key in each iteration."""
    for loop in find_loops(definition):
        if "key" in find_bound_names(loop) or find_calls(loop, "fold_in"):
            continue
        for call in (call for line in loop.body for call in find_nodes(line, ast.Call)):
            if call.args and getattr(call.args[0], "id", "") == "key":
                name = get_function_name(call)
                if name == "split" and len(call.args) == 1:
                    yield make_finding(RESPLIT_KEY, call, call.args[0])
                elif name in ("normal", "uniform") or ("batch" in name and len(call.args) == 1):
                    yield make_finding(REUSED_KEY, call)
