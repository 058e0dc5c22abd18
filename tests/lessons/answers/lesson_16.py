"""Answers to lesson 16 other than the reference. `test_checks.py` tries them."""


@wrong("lost their labels")
def make_minibatches(key, X, y, batch_size):
    X = jax.random.permutation(key, X)
    starts = range(0, len(X), batch_size)
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in starts]


@wrong("does not depend on `key`")
def make_minibatches(key, X, y, batch_size):
    order = jax.random.permutation(key, len(X))
    starts = range(0, len(X), batch_size)
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in starts]


@right
def make_minibatches(key, X, y, batch_size):
    order = jax.random.permutation(jax.random.split(key)[1], len(X))
    X, y = X[order], y[order]
    starts = range(0, len(X), batch_size)
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in starts]


@wrong("not pure")
def initialise_parameters(key, feature_count, std):
    return {"w": jnp.array(np.random.normal(0, std, (feature_count, 1))), "b": jnp.zeros(1)}


@wrong("Multiply standard normal")
def initialise_parameters(key, feature_count, std):
    return {"w": std + jax.random.normal(key, (feature_count, 1)), "b": jnp.zeros(1)}


@right
def initialise_parameters(key, feature_count, std):
    w = jax.random.normal(jax.random.split(key)[0], shape=(feature_count,))
    return {"b": jnp.array([0.0]), "w": w[:, None] * std}


@wrong("never added")
def predict(params, X):
    return jnp.dot(X, params["w"])


@wrong("Use `jnp` in place of `np`")
def predict(params, X):
    return np.dot(X, params["w"]) + params["b"]


@right
def predict(params, X):
    return (X * params["w"].T).sum(axis=1, keepdims=True) + params["b"]


@wrong("parameters first")
def compute_mse(params, model, X, y):
    return jnp.mean((model(X, params) - y) ** 2)


@wrong("Return one number")
def compute_mse(params, model, X, y):
    return (model(params, X) - y) ** 2


@wrong("sum of the squared")
def compute_mse(params, model, X, y):
    return ((y - model(params, X)) ** 2).sum()


@right
def compute_mse(params, model, X, y):
    return jnp.square(y - model(params, X)).sum() / len(y)


@wrong("A dict does no arithmetic")
def apply_sgd(params, grads, learning_rate):
    return params - learning_rate * grads


@wrong("are swapped")
def apply_sgd(params, grads, learning_rate):
    return jax.tree.map(lambda p, g: p - learning_rate * g, grads, params)


@right
def apply_sgd(params, grads, learning_rate):
    leaves, structure = jax.tree.flatten(params)
    pairs = zip(leaves, jax.tree.leaves(grads), strict=True)
    return jax.tree.unflatten(structure, [p - g * learning_rate for p, g in pairs])


@wrong("Python runs again")
def make_train_step(loss_function, update, learning_rate):
    def train_step(params, X, y):
        loss, grads = jax.value_and_grad(loss_function)(params, X, y)
        return update(params, grads, learning_rate), loss

    return train_step


@wrong("the loss first")
def make_train_step(loss_function, update, learning_rate):
    def train_step(params, X, y):
        grads, loss = jax.value_and_grad(loss_function)(params, X, y)
        return update(params, grads, learning_rate), loss

    return jax.jit(train_step)


@wrong("not its result")
def make_train_step(loss_function, update, learning_rate):
    def train_step(params, X, y):
        loss = loss_function(params, X, y)
        grads = jax.grad(loss)
        return update(params, grads, learning_rate), loss

    return jax.jit(train_step)


@right
def make_train_step(loss_function, update, learning_rate):
    @jax.jit
    def train_step(params, X, y):
        grads = jax.grad(loss_function)(params, X, y)
        return update(params, grads, learning_rate), loss_function(params, X, y)

    return train_step


@wrong("Every epoch gets the same key")
def train_model(key, params, train_step, get_batches, epoch_count):
    history = []
    for epoch in range(epoch_count):
        _, subkey = jax.random.split(key)
        for X, y in get_batches(subkey):
            params, loss = train_step(params, X, y)
            history.append(loss)
    return params, history


@wrong("used twice")
def train_model(key, params, train_step, get_batches, epoch_count):
    history = []
    for epoch in range(epoch_count):
        key, _ = jax.random.split(key)
        for X, y in get_batches(key):
            params, loss = train_step(params, X, y)
            history.append(loss)
    return params, history


@wrong("initial parameters")
def train_model(key, params, train_step, get_batches, epoch_count):
    history = []
    for epoch in range(epoch_count):
        key, subkey = jax.random.split(key)
        for X, y in get_batches(subkey):
            new_params, loss = train_step(params, X, y)
            history.append(loss)
    return new_params, history


@right
def train_model(key, params, train_step, get_batches, epoch_count):
    history = []
    for epoch in range(epoch_count):
        key, subkey = jax.random.split(key)
        for X, y in get_batches(subkey):
            params, loss = train_step(params, X, y)
            history.append(loss)
    return params, history


@right
def train_model(key, params, train_step, get_batches, epoch_count):
    history = []
    for epoch in range(epoch_count):
        subkey = jax.random.fold_in(key, epoch)
        for X, y in get_batches(subkey):
            params, loss = train_step(params, X, y)
            history.append(loss)
    return params, history


@wrong("cannot go through these arguments")
def compute_example_gradients(loss_function, params, X, y):
    return jax.vmap(jax.grad(loss_function))(params, X, y)


@wrong("returns one number")
def compute_example_gradients(loss_function, params, X, y):
    return jax.grad(jax.vmap(loss_function, in_axes=(None, 0, 0)))(params, X, y)


@wrong("this is none")
def compute_example_gradients(loss_function, params, X, y):
    return jax.vmap(loss_function, in_axes=(None, 0, 0))(params, X, y)


@right
def compute_example_gradients(loss_function, params, X, y):
    return jax.vmap(lambda row, label: jax.grad(loss_function)(params, row[None], label[None]))(
        X, y
    )


@wrong("Your function changes the dict that it is given, so it is not pure.")
def hold_feature(params, j, value):
    params["b"] = params["b"] + params["w"][j] * value
    params["w"] = params["w"].at[j].set(0)
    return params


@wrong("A JAX array never changes. `a.at[i].set(value)` returns a new one")
def hold_feature(params, j, value):
    w = params["w"].copy()
    b = params["b"] + w[j] * value
    w[j] = 0
    return {"w": w, "b": b}


@wrong("The feature is ignored, but the bias has not changed, as if the")
def hold_feature(params, j, value):
    w = params["w"].at[j].set(0)
    return {"w": w, "b": params["b"] + w[j] * value}


@right
def hold_feature(params, j, value):
    new = dict(params)
    new["b"] += float(params["w"][j, 0]) * value
    new["w"] = params["w"].at[j, 0].multiply(0)
    return new


@wrong("A mask picks a number of entries that depends on the values, but")
def loss_on_known(params, X, y):
    return jnp.mean(((X @ params["w"] + params["b"]) - y)[~jnp.isnan(y)] ** 2)


@wrong("The gradient is nan. A missing label still goes through a square or a")
def loss_on_known(params, X, y):
    squares = ((X @ params["w"] + params["b"]) - y) ** 2
    return jnp.where(jnp.isnan(y), 0, squares).sum() / (~jnp.isnan(y)).sum()


@wrong("The sum is divided by the number of all the rows. Count only the")
def loss_on_known(params, X, y):
    return jnp.mean(jnp.where(jnp.isnan(y), 0, (X @ params["w"] + params["b"]) - y) ** 2)


@wrong("still reaches the sum")
def loss_on_known(params, X, y):
    known = ~jnp.isnan(y)
    return (
        jnp.sum((jnp.where(known, y, jnp.nan) - (X @ params["w"] + params["b"])) ** 2) / known.sum()
    )


@right
def loss_on_known(params, X, y):
    missing = jnp.isnan(y)
    squares = ((X @ params["w"] + params["b"]) - jnp.nan_to_num(y)) ** 2
    return jnp.mean(squares, where=~missing)


@right
def initialise_parameters(key, feature_count, std):
    values = jax.random.normal(key, (feature_count,))
    return {"w": jnp.array([[std * value] for value in values.tolist()]), "b": jnp.zeros(1)}


@right
def initialise_parameters(key, feature_count, std):
    rows = [std * jax.random.normal(each, (1,)) for each in jax.random.split(key, feature_count)]
    return {"w": jnp.stack(rows), "b": jnp.zeros(1)}


@right
def train_model(key, params, train_step, get_batches, epoch_count):
    losses = []
    for epoch in range(epoch_count):
        for X, y in get_batches(jax.random.fold_in(key, epoch)):
            params, loss = train_step(params, X, y)
            losses.append(loss)
    return params, jnp.array(losses).tolist()
