"""What PyTorch's and JAX's exceptions mean, in the words of their lessons."""

# \1 and \2 are the pattern's groups.
TORCH_MESSAGES = {
    r"leaf Variable that requires grad is being used in an in-place": (
        "This changes a parameter in place while PyTorch is recording. Do it inside "
        "`with torch.no_grad():`."
    ),
    r"backward through the graph a second time": (
        "`backward` went through a computational graph that an earlier call had freed. Run the "
        "forward pass anew for each call."
    ),
    r"modified by an inplace operation": (
        "A tensor was changed in place after the forward pass used it, and backpropagation needs "
        "its old values."
    ),
    r"does not require grad and does not have a grad_fn": (
        "This value has no recorded computational graph, so `backward` has nothing to follow. It "
        "was computed under `no_grad`, or after `detach`, or from no parameter."
    ),
    r"grad can be implicitly created only for scalar": (
        "`backward` needs a scalar loss, one number. Take a mean or a sum first."
    ),
    r"Can't call numpy\(\) on Tensor that requires grad": (
        "NumPy cannot take a tensor that is being recorded. Use PyTorch's own operation, or "
        "`detach` the tensor if no gradient should flow through it."
    ),
    r"received an invalid combination of arguments - got \(.*\bout=NoneType"
    r"|(?:mean|sum|min|max|std)\(\) got an unexpected keyword argument '(?:axis|out|ddof)'": (
        "A NumPy function was given a tensor. Use the tensor's own method, such as `.mean()`."
    ),
    r"[Oo]nly Tensors of floating point": (
        "Only a tensor of floats can have a gradient, and this one holds integers."
    ),
    r"only change requires_grad flags of leaf": (
        "Only a leaf tensor's `requires_grad` can be changed. `detach` gives a new tensor "
        "outside the computational graph."
    ),
    r"(?:to have|must have) the same dtype|expected scalar type|Found dtype \w+ but expected": (
        "Two dtypes met. PyTorch calls float32 `Float` and float64, NumPy's default, `Double`. "
        "Make both float32."
    ),
    r"shapes cannot be multiplied \((\d+)x(\d+) and (\d+)x(\d+)\)": (
        r"A matrix product needs shapes (n, d) and (d, k), and these are (\1, \2) and (\3, \4)."
    ),
    r"size of tensor a \((\d+)\) must match the size of tensor b \((\d+)\)": (
        r"Two shapes do not fit: along one axis, one tensor has \1 entries and the other \2."
    ),
    r"output with shape (\[.*?\]) doesn't match the broadcast shape (\[.*?\])": (
        r"A tensor of shape \1 is changed in place, so it cannot take a result of shape \2."
    ),
    r"Tensor with (\d+) elements cannot be converted|only one element tensors": (
        "One number is needed here, and this is a tensor of many."
    ),
    r"Boolean value of Tensor with more than one": (
        "`if` needs one value, not a tensor of many. To choose for each entry, use `torch.where`."
    ),
    r"(\w+)\(\): argument '\w+' (?:\(position \d+\) )?must be Tensor, not ([\w.]+)": (
        r"`\1` takes a tensor, and was given a `\2`. `torch.tensor` makes one."
    ),
    r"'(?:numpy\.)?(float|int|list|ndarray)' object has no attribute "
    r"'(detach|backward|grad|requires_grad_?)'": (
        r"A tensor is needed here, and this is a plain `\1`."
    ),
    r"cannot assign '.*' as parameter '(\w+)'": (
        r"`\1` is a parameter, so only an `nn.Parameter` can replace it. To change its numbers, "
        "use `copy_` under `no_grad`."
    ),
    r"before Module.__init__\(\) call": "Call `super().__init__()` before you store a parameter.",
    r"optimizer got an empty parameter list": (
        "The optimiser was given no parameters. A module lists only what is an `nn.Parameter`."
    ),
    r"can't optimize a non-leaf": (
        "Only a leaf tensor can be trained, and this one was computed from a tensor that "
        "requires a gradient."
    ),
    r"params argument given to the optimizer should be an iterable": (
        "An optimiser takes a list of parameters, even of one, or `net.parameters()`."
    ),
    r"'(?:Linear|Sequential)' object is not iterable": (
        "This needs the model's parameters, not the model. `net.parameters()` lists them."
    ),
    r"object of type '(zip|generator)' has no len": (
        r"A `\1` has no length and no indices. A `DataLoader` needs a dataset, which has both."
    ),
    r"size mismatch, got input .* mat \((\d+)x(\d+)\), vec \((\d+)\)": (
        r"A matrix of shape (\1, \2) cannot multiply a flat tensor of \3 entries."
    ),
    r"assigned grad expected to be a Tensor or None": (
        "`.grad` holds a tensor or None, and not a number. To clear it, set it to None."
    ),
    r"'Tensor' object has no attribute 'zero_grad'": (
        "`zero_grad` belongs to an optimiser. To clear one tensor's gradient, set `.grad` to None."
    ),
    r"'NoneType' object has no attribute '(?:zero_|data)'|unsupported operand.*'NoneType'": (
        "A value in this line is None. A `.grad` is None before the first `backward`, once it is "
        "cleared, and on any tensor that is no leaf. `backward` itself returns None too."
    ),
}

JAX_MESSAGES = {
    r"JAX arrays are immutable|does not support item assignment.*immutable": (
        "A JAX array never changes. `a.at[i].set(value)` returns a new one with that entry "
        "replaced."
    ),
    r"^NonConcreteBooleanIndexError": (
        "A mask picks a number of entries that depends on the values, but `jit` and `vmap` must "
        "know every shape in advance. Keep all the entries, and choose with `jnp.where`."
    ),
    r"^TracerBoolConversionError": (
        "While JAX traces a function, an array has no values for `if` or `max` to look at. Use "
        "`jnp.where` or `jnp.maximum`."
    ),
    r"^TracerArrayConversionError": (
        "JAX cannot trace an array through NumPy. Use `jnp` in place of `np`."
    ),
    r"^TracerIntegerConversionError|Shapes must be 1D sequences of concrete values": (
        "A size or a count must be a plain whole number, known before the values are."
    ),
    r"^ConcretizationTypeError": (
        "This needs the values of an array that JAX is tracing, which has only a shape. Leave out "
        "`float`, `int` and `.item()`, and let no shape depend on the values."
    ),
    r"only defined for scalar-output functions\. Output had shape: (\(.*?\))": (
        r"`grad` needs a function that returns one number, of shape (), and this one returns "
        r"shape \1."
    ),
    r"only defined for scalar-output functions": (
        "`grad` needs a function that returns one number, and nothing else."
    ),
    r"grad requires real- or complex-valued inputs": (
        "`grad` differentiates with respect to floats, and this argument holds integers."
    ),
    r"Expected a callable value": (
        "`grad`, `jit` and `vmap` take a function, not its result. They return a new function, "
        "which you then call: `jax.grad(f)(x)`."
    ),
    r"vmap got inconsistent sizes|vmap was requested to map its argument along axis": (
        "`vmap` cannot go through these arguments together. In `in_axes`, give 0 for each that "
        "has a row for every call, and None for each that all calls share."
    ),
    r"vmap in_axes (?:must be|specification)": (
        "`in_axes` needs one entry for each argument of the function, in their order."
    ),
    r"invalid PRNG key data|unexpected PRNG key type": (
        "A random key is needed here, and it comes first. `jax.random.key(seed)` makes one."
    ),
    r"accepts a single key, but was given a key array": (
        "One key is needed here, and this is several. Unpack what `split` returns."
    ),
    r"does not accept dtypes? .*key<": "A key is no number. New keys come from `jax.random.split`.",
    r"contracting dimensions to have the same shape, got \((\d+),\) and \((\d+),\)": (
        r"`@` needs as many columns on its left as rows on its right, and has \1 and \2."
    ),
    r"[iI]ncompatible shapes for broadcasting: (?:shapes=\[)?(\(.*?\)), (\(.*?\))": (
        r"The shapes \1 and \2 do not fit an operation that goes entry by entry, such as `+`."
    ),
    r"requires ndarray or scalar arguments, got <class '(\w+)'>": (
        r"`jnp` functions take arrays, and this is a `\1`."
    ),
    r"unsupported operand type.*'dict'": (
        "A dict does no arithmetic. Take an array out by its name, or reach all of them with "
        "`jax.tree.map`."
    ),
    r"unsupported operand type.*'str'": (
        "One side here is a string. Unpacking a dict, or looping over it, gives its keys: take "
        "each array out by its name."
    ),
    r"^KeyError: \d": "A dict has no positions. Take each array out by its name.",
    r"non-tuple sequence for multidimensional indexing": (
        "JAX does not index with a list. Make it an array first, with `jnp.array`."
    ),
    r"Cannot (?:concatenate|stack) arrays|All input arrays must have the same shape": (
        "These arrays have different shapes, so they do not make one array."
    ),
    r"'_IndexUpdateHelper' object is not callable": "`.at` takes square brackets: `a.at[i]`.",
    r"Dict key mismatch|pytree structure error|Expected (?:dict|list|tuple), got": (
        "`jax.tree.map` needs pytrees of the same structure, with the same keys."
    ),
}

# By the name under which a lesson imports the framework.
FRAMEWORK_MESSAGES = {"torch": TORCH_MESSAGES, "jax": JAX_MESSAGES}
