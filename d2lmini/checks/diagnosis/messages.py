"""What the exceptions of Python and the libraries mean: a message for each regular expression."""

from d2lmini.checks.mistakes import ADVICE

# These messages hold nothing from the exception, so feedback on a hidden test may show them.
FIXED_MESSAGES = {
    r"non-persistent GradientTape": ADVICE["tape reused"],
    r"has not been updated by backward": ADVICE["stale gradient"],
    r"not in a computational graph|Cannot differentiate node": ADVICE["not recorded"],
    r"No gradients provided|None values not supported|Attempt to convert a value \(None\)"
    r"|'float' and 'NoneType'|Cannot convert a symbolic tf\.Tensor"
    r"|Passed in object .* expected tf\.Tensor"
    r"|'numpy\..*' object has no attribute '_id'"
    r"|should be of type Tensor or Variable": ADVICE["no gradient"],
    r"expected to be a \w+ tensor but is a|Incompatible attr.*expected float"
    r"|Cannot convert .* to EagerTensor of dtype|must have the same dtype|Cannot cast ufunc"
    r"|has type \w+ that does not match type|Tensor conversion requested dtype": ADVICE["dtype"],
    r"could not be broadcast|mismatch in its core dimension|not aligned|Incompatible shapes"
    r"|Matrix size-incompatible|dot shape error|Dimensions must be equal|non-broadcastable"
    r"|need to broadcast|For '\w*MatMul\w*'.* must be equal": ADVICE["shapes clash"],
    r"for @: 'NDArray'": ADVICE["no matmul"],
    r"EagerTensor'? object has no attribute "
    r"'(reshape|mean|sum|T|astype|ravel)'": ADVICE["no method"],
    r"truth value of an \w*[aA]rray with": ADVICE["truth value"],
    r"^StopIteration": ADVICE["exhausted"],
    r"cannot unpack non-iterable NoneType|'NoneType' object is not iterable": ADVICE["no return"],
    r"bitwise_xor|LogicalXor|operand type\(s\) for \^": ADVICE["caret"],
    r"'Dense' object is not iterable": ADVICE["layer list"],
    r"^NameError: name '[acpqs]' is": ADVICE["quotes"],
    r"^NameError": ADVICE["undefined"],
}

# \1 and \2 are the pattern's groups, so these messages may hold values from a test.
GENERAL_MESSAGES = {
    r"'(?:builtin_function_or_method|method|function)'(?! object has no)": (
        "A function or method is used here as if it were its result. Call it, with `()`."
    ),
    r"'function' object has no attribute '(\w+)'": (
        r"This asks a function for `\1`. Call the function first, with `()`, and use its result."
    ),
    r"'(?:numpy\.)?(\w+)' object is not callable": (
        r"A value of type `\1` is called like a function. Round brackets call; square brackets "
        "index; and a product needs its `*`."
    ),
    r"'NoneType'|\bNone values|\(None\)": (
        "A value in this line is None. It came from a call that returns nothing, such as one that "
        "works in place."
    ),
    r"(?:cannot access local|local) variable '(\w+)'": (
        r"`\1` is read before it has a value. Set it first, on every path through the function."
    ),
    r"(\w+)\(\) missing \d+ required (?:positional )?arguments?: (.*)": (
        r"`\1` was called with too few arguments. It also needs \2."
    ),
    r"(\w+)\(\) takes (.*?) positional arguments? but (\d+) (?:were|was) given": (
        r"`\1` was called with \3 arguments, and takes \2. A method counts `self` among them."
    ),
    r"(\w+)\(\) got an unexpected keyword argument '(\w+)'": r"`\1` has no argument called `\2`.",
    r"(\w+)\(\) got multiple values for (?:keyword )?argument '(\w+)'": (
        r"`\1` was given `\2` twice: by its position, and by its name."
    ),
    r"too many values to unpack \(expected (\d+)": (
        r"There are \1 names on the left, but more values than that on the right."
    ),
    r"not enough values to unpack \(expected (\d+), got (\d+)": (
        r"There are \1 names on the left, but the right gives only \2."
    ),
    r"'(?:numpy\.)?(int|float)\d*' object is not iterable|iteration over a 0-d": (
        "This loops over a single number. To count up to a number, loop over `range` of it."
    ),
    r"cannot unpack non-iterable": "There are several names on the left, and one value for them.",
    r"'(list|tuple|ndarray|numpy\.ndarray)' object cannot be interpreted as an integer": (
        "An integer is needed here, and this is a collection. `len` gives its length."
    ),
    r"indices must be integers(?: or slices)?, not '?(list|tuple|str)\b": (
        r"The index is a `\1`, and must be an `int`. `for x in items` gives the items themselves, "
        "not their indices."
    ),
    r"cannot be interpreted as an integer|indices must be integers|only integers, slices"
    r"|must be of integer": (
        "A size or an index must be a whole number, of type `int`. `/` always gives a float."
    ),
    r"Cannot interpret '(.*?)' as a data type": (
        r"A shape is one argument, in brackets of its own, as in `np.zeros((2, 3))`. Here \1 was "
        "taken for the dtype."
    ),
    r"index (-?\d+) is out of bounds for axis (\d+) with size (\d+)": (
        r"Index \1 does not exist: axis \2 has \3 entries, counted from 0."
    ),
    r"(?:list|tuple) (assignment )?index out of range": (
        "That index is past the end. Indices start at 0, so the last is one less than the length."
    ),
    r"too many indices for array: array is (\d+)-dimensional, but (\d+)": (
        r"This gives \2 indices to an array that has only \1."
    ),
    r"invalid index to scalar|'(int|float)' object is not subscriptable": (
        "This takes an entry of a single number, which has none."
    ),
    r"boolean index did not match": (
        "A mask must have the shape of what it picks from. To pick rows, it needs shape (n,)."
    ),
    r"axis (-?\d+) is out of bounds for array of dimension (\d+)": (
        r"There is no axis \1 in an array with \2. Axes are counted from 0."
    ),
    r"must have same number of dimensions|input array dimensions .*must match": (
        "These arrays cannot be joined. Side by side they need the same number of rows, one below "
        "the other the same number of columns, and a flat array is neither a row nor a column."
    ),
    r"cannot reshape array of size (\d+) into shape (\(.*\))": (
        r"\1 numbers cannot fill the shape \2. Reshaping keeps the number of entries."
    ),
    r"only (?:length-1|size-1|0-dimensional) arrays|can only convert an array of size 1": (
        "One number is needed here, and this is an array. `math` and `float` take a scalar, and "
        "`.item()` takes an array with exactly one entry."
    ),
    r"x and y must have same first dimension": "A line needs as many values of x as of y.",
    r"exceed the maximum number of dimension": (
        "NumPy's functions do not work on an NDArray. Use those of `nd`, or `.asnumpy()` first."
    ),
    r"must have NDArray type|type <class '.*'> not supported": (
        "MXNet needs an NDArray here, not a list or a NumPy array. `nd.array` makes one."
    ),
    r"current array is not a scalar": "`asscalar` needs an array with one entry.",
    r"(?:Cannot find|an unexpected keyword) argument '(\w+)'": r"This call has no argument `\1`.",
    r"inhomogeneous shape|setting an array element with a sequence": (
        "These parts have different shapes, so they do not make one array."
    ),
    r"Last 2 dimensions of the array must be square": (
        "Only a square matrix has an inverse or eigenvalues, and this one is not square."
    ),
    r"Singular matrix": "This matrix is singular, so it has no inverse: its columns are collinear.",
    r"can't multiply sequence|can only concatenate (list|tuple)|for .*: '(list|tuple)' and"
    r"|for .* and '(list|tuple)'": (
        "One side here is a list or a tuple, and those do no arithmetic entry by entry."
    ),
    r"'(tuple|.*Tensor|.*Variable)' object does not support item assignment": (
        r"A `\1` cannot be changed entry by entry."
    ),
    r"'generator' object is not subscriptable|'generator' has no len": (
        "A generator has no length and no indices. It can only be looped over."
    ),
    r"math domain error|cannot convert float NaN|expected a positive input": (
        "This met the logarithm or the root of a negative number, which has none."
    ),
    r"set_weights.*but the layer was expecting 0 weights": (
        "The model has no parameters yet, so there are none to set. It creates them in its "
        "first forward pass."
    ),
    r"set_weights.*weight list of length (\d+), but the layer was expecting (\d+)": (
        r"`set_weights` takes one list of \2 arrays, and got \1."
    ),
    r"weight shape (\(.*?\)) is not compatible with provided weight shape (\(.*?\))": (
        r"The layer holds an array of shape \1 there, and was given one of shape \2."
    ),
    r"'(float|list)' object has no attribute 'shape'": (
        r"This call takes NumPy arrays, and was given a plain `\1`."
    ),
    r"(min|max)\(\) (?:iterable argument is|arg is an) empty": (
        r"`\1` is given an empty sequence, which has no items to choose from."
    ),
    r"is not in (?:list|tuple)|x not in (?:list|tuple)": "That item is not in the sequence.",
    r"^ZeroDivisionError": "This divides by zero.",
    r"^RecursionError": "The recursion does not end: the function keeps calling itself.",
    r"^KeyError: (.*)": r"There is no entry called \1.",
}
