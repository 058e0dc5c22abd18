"""The `Mistake` exception, and the advice for each mistake that needs no lesson to describe it."""

# No advice holds a value from a test, so it is safe to show when a hidden test fails.
ADVICE = {
    "no return": "Nothing came back. End the function with `return`.",
    "print": "The result was printed, not returned. Use `return` in place of `print`.",
    "not in place": (
        "Nothing changed. An assignment such as `w = w - step` only rebinds the name to a new "
        "array. Update the existing one in place."
    ),
    "input changed": (
        "The caller's data was changed in place. Build a new array (`a = a - b`, not `a -= b`), "
        "or work on a copy."
    ),
    "type": "The result is of the wrong type. See the docstring for what to return.",
    "count": "The number of results is wrong. See the docstring for what to return.",
    "swapped": "The right results came back in the wrong order.",
    "broadcast": (
        "Broadcasting an (n,) array with an (n, 1) array pairs every row with every other. "
        "Give both the same shape first."
    ),
    "transpose": "The result is transposed: its rows should be its columns.",
    "star": "`*` multiplies entry by entry. A matrix product, `@`, also sums the products.",
    "not reduced": "The result must be a scalar. A sum or a mean over the examples is missing.",
    "reduced": "The result was reduced to one number. Drop the sum or mean, or give an axis.",
    "axis": (
        "There is one value for each example, as after a sum or a mean over the wrong axis. "
        "Axis 0 runs over the examples."
    ),
    "one entry": "That is an array with one entry, not a number. `.item()` takes the number out.",
    "reshape": "The values are right, but not their shape. Reshape the result.",
    "shape": "The shape is wrong. Follow the shape of each step, and compare with the docstring.",
    "not finite": (
        "The result holds NaN or infinity. They come from a division by zero, the root or "
        "logarithm of a negative number, a missing value, or an overflow, as when "
        "training diverges."
    ),
    "sign": "The sign is wrong. Check the order of each subtraction.",
    "double": "It is twice what it should be. Is a ½ missing, or a 2 too many?",
    "half": "It is half what it should be. Is there a ½ too many, or a 2 missing?",
    "sum for mean": (
        "It is too large by the number of examples: a sum where a mean is wanted, or a division "
        "that is missing."
    ),
    "mean for sum": (
        "It is too small by the number of examples: a mean where a sum is wanted, or a division "
        "too many."
    ),
    "factor": "Every value is off by the same factor. Check the constants, and what you divide by.",
    "offset": "Every value is off by the same amount. Is a term missing, or added twice?",
    "order": "These are the right values in the wrong order.",
    "squared": "It is the square of the right value. Is a square root missing?",
    "root": "It is the square root of the right value. Is a square missing?",
    "upside down": "It is 1 divided by the right value. Is a fraction upside down?",
    "labels": "The labels are not the right ones. Their order does not matter.",
    "endless loop": "A loop does not end. See that each iteration brings it nearer to its end.",
    "crash": "The code ended in an error.",
    "no figure": "Return the figure, or its axes.",
    "figure": "No line, scatter or set of bars in the figure shows the right points.",
    "axes swapped": "The figure shows the right points, but with x and y swapped.",
    "no labels": "The points are right. Give each axis a label.",
    "extra series": "The figure has a line, scatter or set of bars that the task does not ask for.",
    "figure labels": "The points are right, but a label, the title or the legend is not as asked.",
    "integers": "The values were truncated to integers. Use floats, and `/` in place of `//`.",
    "values": "The values differ. Work a small input on paper, and compare each step.",
    "no gradient": (
        "A gradient is None. The tape records only TensorFlow operations, on float variables, "
        "inside its `with` block. NumPy inside the tape and integer tensors both "
        "stop backpropagation."
    ),
    "tape reused": "A tape can be used once. Ask it for all gradients in one call, with a list.",
    "stale gradient": (
        "The gradient is stale. Run the forward pass and the loss inside `autograd.record()`, and "
        "call `backward()` before every step."
    ),
    "not recorded": "The loss was not recorded. Compute it inside `with autograd.record():`.",
    "dtype": (
        "Two dtypes met, such as float32 and float64, or floats and integers. NumPy's "
        "default is float64 and the frameworks' is float32. Convert one of them."
    ),
    "shapes clash": (
        "Two shapes do not fit. `@` needs (n, d) and (d, k), while `*`, `+` and `-` go entry by "
        "entry."
    ),
    "no matmul": "An `NDArray` has no `@`. Its matrix product is `nd.dot(A, B)`.",
    "no method": "A tensor lacks NumPy's methods. Use `tf.reshape`, `tf.reduce_mean` and the like.",
    "caret": "`^` is not a power in Python. Write `**`.",
    "layer list": "`Sequential` takes a list of layers, even of one: put it in square brackets.",
    "quotes": "If that is a letter for your choice, put it in quotes. If not, define it first.",
    "truth value": (
        "`if`, `and` and `or` need one value, not an array. To choose for each entry, use "
        "`np.where`, or your framework's `where`."
    ),
    "exhausted": "A generator can be looped over only once. Make a new one for each epoch.",
    "syntax": "The cell has a syntax error, so none of it ran.",
    "undefined": "Check the spelling, and that the cell which defines it ran without an error.",
}


class Mistake(AssertionError):
    """What a check saw (`observed`, which may hold values) and what that suggests (`advice`)."""

    def __init__(self, observed: str, advice: str) -> None:
        super().__init__(f"{observed} {advice}".strip())
        self.observed, self.advice = observed, advice


def require(condition: object, advice: str, at: str = "") -> None:
    """Raise a `Mistake` with `advice` unless `condition` holds. Put no test values in `advice`.

    `diagnosis.frameworks.locations` reads the literal `at` from the source of a probe or a judge.
    """
    if not condition:
        raise Mistake("", advice)
