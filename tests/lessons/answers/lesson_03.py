"""Answers to lesson 03 other than the reference. `test_checks.py` tries them."""


@wrong("The sign is wrong")
def compute_mse_gradients(X, y, w, b):
    residuals = y - X @ w - b
    return 2 / len(X) * X.T @ residuals, 2 * np.mean(residuals)


@wrong("2 from differentiating")
def compute_mse_gradients(X, y, w, b):
    errors = X @ w + b - y
    return X.T @ errors / len(y), np.mean(errors)


@wrong("The one for `w` is a sum")
def compute_mse_gradients(X, y, w, b):
    errors = X @ w + b - y
    return 2 * X.T @ errors, 2 * np.mean(errors)


@wrong("all the features into one number")
def compute_mse_gradients(X, y, w, b):
    errors = X @ w + b - y
    return 2 * np.mean(X * errors), 2 * np.mean(errors)


@wrong("two mistakes")
def compute_mse_gradients(X, y, w, b):
    errors = X @ w - y
    return X.T @ errors / len(y), np.mean(errors)


@wrong("transpose")
def compute_mse_gradients(X, y, w, b):
    errors = X @ w + b - y
    return 2 / len(X) * (X @ errors), 2 * np.mean(errors)


@wrong("no finite differences")
def compute_mse_gradients(X, y, w, b):
    gradient_b = estimate_derivative(lambda value: compute_loss(X, y, w, value), b)
    return 2 / len(X) * X.T @ (X @ w + b - y), gradient_b


@right
def compute_mse_gradients(X, y, w, b):
    errors = np.dot(X, w) + b - y
    return np.mean(2 * X * errors, axis=0)[:, None], float(2 * np.sum(errors) / len(y))


@right
def compute_mse_gradients(X, y, w, b):
    gradient_w, gradient_b = np.zeros(w.shape), 0.0
    for row, label in zip(X, y[:, 0], strict=True):
        error = row @ w[:, 0] + b - label
        gradient_w[:, 0] += 2 * error * row / len(X)
        gradient_b += 2 * error / len(X)
    return [gradient_w, gradient_b]


@wrong("`w` is updated before")
def run_gradient_descent(compute_gradients, X, y, w, b, learning_rate, step_count):
    for _ in range(step_count):
        w = w - learning_rate * compute_gradients(X, y, w, b)[0]
        b = b - learning_rate * compute_gradients(X, y, w, b)[1]
    return w, b


@wrong("sign is wrong")
def run_gradient_descent(compute_gradients, X, y, w, b, learning_rate, step_count):
    for _ in range(step_count):
        dw, db = compute_gradients(X, y, w, b)
        w, b = w + learning_rate * dw, b + learning_rate * db
    return w, b


@wrong("in place")
def run_gradient_descent(compute_gradients, X, y, w, b, learning_rate, step_count):
    for _ in range(step_count):
        dw, db = compute_gradients(X, y, w, b)
        w -= learning_rate * dw
        b -= learning_rate * db
    return w, b


@wrong("gradients at the starting point")
def run_gradient_descent(compute_gradients, X, y, w, b, learning_rate, step_count):
    dw, db = compute_gradients(X, y, w, b)
    for _ in range(step_count):
        w, b = w - learning_rate * dw, b - learning_rate * db
    return w, b


@wrong("only one step")
def run_gradient_descent(compute_gradients, X, y, w, b, learning_rate, step_count):
    dw, db = compute_gradients(X, y, w, b)
    w, b = w - learning_rate * dw, b - learning_rate * db
    return w, b


@wrong("in that order")
def run_gradient_descent(compute_gradients, X, y, w, b, learning_rate, step_count):
    for _ in range(step_count):
        dw, db = compute_gradients(w, b, X, y)
        w, b = w - learning_rate * dw, b - learning_rate * db
    return w, b


@right
def run_gradient_descent(compute_gradients, X, y, w, b, learning_rate, step_count):
    w = w.copy()
    while step_count > 0:
        gradients = compute_gradients(X=X, y=y, w=w, b=b)
        w -= gradients[0] * learning_rate
        b -= gradients[1] * learning_rate
        step_count -= 1
    return [w, b]


@wrong("Does that run's loss grow")
def adjust_learning_rates():
    return "keep", "raise", "lower"


@wrong("levelled off")
def adjust_learning_rates():
    return "keep", "lower", "keep"


@right
def adjust_learning_rates():
    return ["Keep", "Lower", "Raise"]


@wrong("the wrong axis")
def standardise(X):
    return (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)


@wrong("the wrong axis")
def standardise(X):
    return (X - X.mean(axis=1)) / X.std(axis=1)


@wrong("That uses one mean and one standard deviation for the whole table.")
def standardise(X):
    return (X - X.mean()) / X.std()


@wrong("divides by the variance")
def standardise(X):
    return (X - X.mean(axis=0)) / X.var(axis=0)


@wrong("`X -= X.mean(axis=0)` changes the caller's `X`")
def standardise(X):
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    return X


@wrong("`X - X.mean(axis=0) / X.std(axis=0)` is worked out in the wrong")
def standardise(X):
    return X - X.mean(axis=0) / X.std(axis=0)


@right
def standardise(X):
    return np.column_stack([(column - column.mean()) / column.std() for column in X.T])


@wrong("original order")
def make_minibatches(X, y, batch_size, rng):
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in range(0, len(X), batch_size)]


@wrong("lost their labels")
def make_minibatches(X, y, batch_size, rng):
    X, y = rng.permutation(X), rng.permutation(y)
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in range(0, len(X), batch_size)]


@wrong("in place")
def make_minibatches(X, y, batch_size, rng):
    order = rng.permutation(len(X))
    X[:], y[:] = X[order], y[order]
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in range(0, len(X), batch_size)]


@wrong("come twice")
def make_minibatches(X, y, batch_size, rng):
    order = rng.integers(len(X), size=len(X))
    X, y = X[order], y[order]
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in range(0, len(X), batch_size)]


@wrong("same seed")
def make_minibatches(X, y, batch_size, rng):
    order = np.random.permutation(len(X))
    X, y = X[order], y[order]
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in range(0, len(X), batch_size)]


@wrong("returns None")
def make_minibatches(X, y, batch_size, rng):
    order = rng.shuffle(np.arange(len(X)))
    X, y = X[order], y[order]
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in range(0, len(X), batch_size)]


@wrong("short last one")
def make_minibatches(X, y, batch_size, rng):
    order = rng.permutation(len(X))
    X, y = X[order], y[order]
    starts = [i * batch_size for i in range(len(X) // batch_size)]
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in starts]


@wrong("A minibatch is empty")
def make_minibatches(X, y, batch_size, rng):
    order = rng.permutation(len(X))
    X, y = X[order], y[order]
    return [(X[i:batch_size], y[i:batch_size]) for i in range(0, len(X), batch_size)]


@wrong("more rows than the data")
def make_minibatches(X, y, batch_size, rng):
    order = rng.permutation(len(X))
    X, y = X[order], y[order]
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in range(len(X))]


@wrong("a pair `(X_batch, y_batch)` for each")
def make_minibatches(X, y, batch_size, rng):
    order = rng.permutation(len(X))
    X, y = X[order], y[order]
    starts = range(batch_size, len(X), batch_size)
    return np.split(X, starts), np.split(y, starts)


@wrong("without `d2l.load_array`")
def make_minibatches(X, y, batch_size, rng):
    return list(d2l.load_array((X, y), batch_size))


@right
def make_minibatches(X, y, batch_size, rng):
    order = rng.permutation(len(X))
    X, y = X[order], y[order]
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in range(0, len(X), batch_size)]


@right
def make_minibatches(X, y, batch_size, rng):
    table = np.hstack([X, y])
    rng.shuffle(table)
    for part in np.split(table, range(batch_size, len(X), batch_size)):
        yield part[:, :-1], part[:, -1:]


@wrong("on all the data")
def train_sgd(compute_gradients, get_batches, X, y, learning_rate, epoch_count):
    w, b, losses = np.zeros((X.shape[1], 1)), 0, []
    for _ in range(epoch_count):
        for _ in get_batches(X, y):
            dw, db = compute_gradients(X, y, w, b)
            w, b = w - learning_rate * dw, b - learning_rate * db
        losses.append(compute_loss(X, y, w, b))
    return w, b, losses


@wrong("the same minibatches")
def train_sgd(compute_gradients, get_batches, X, y, learning_rate, epoch_count):
    w, b, losses = np.zeros((X.shape[1], 1)), 0, []
    batches = get_batches(X, y)
    for _ in range(epoch_count):
        for inputs, targets in batches:
            dw, db = compute_gradients(inputs, targets, w, b)
            w, b = w - learning_rate * dw, b - learning_rate * db
        losses.append(compute_loss(X, y, w, b))
    return w, b, losses


@wrong("names of its own")
def train_sgd(compute_gradients, get_batches, X, y, learning_rate, epoch_count):
    w, b, losses = np.zeros((X.shape[1], 1)), 0, []
    for _ in range(epoch_count):
        for X, y in get_batches(X, y):  # noqa: B020
            dw, db = compute_gradients(X, y, w, b)
            w, b = w - learning_rate * dw, b - learning_rate * db
        losses.append(compute_loss(X, y, w, b))
    return w, b, losses


@wrong("last minibatch")
def train_sgd(compute_gradients, get_batches, X, y, learning_rate, epoch_count):
    w, b, losses = np.zeros((X.shape[1], 1)), 0, []
    for _ in range(epoch_count):
        for inputs, targets in get_batches(X, y):
            dw, db = compute_gradients(inputs, targets, w, b)
            w, b = w - learning_rate * dw, b - learning_rate * db
        losses.append(compute_loss(inputs, targets, w, b))
    return w, b, losses


@wrong("every minibatch")
def train_sgd(compute_gradients, get_batches, X, y, learning_rate, epoch_count):
    w, b, losses = np.zeros((X.shape[1], 1)), 0, []
    for _ in range(epoch_count):
        for inputs, targets in get_batches(X, y):
            dw, db = compute_gradients(inputs, targets, w, b)
            w, b = w - learning_rate * dw, b - learning_rate * db
            losses.append(compute_loss(X, y, w, b))
    return w, b, losses


@wrong("shape (d, 1)")
def train_sgd(compute_gradients, get_batches, X, y, learning_rate, epoch_count):
    w, b, losses = np.zeros(X.shape[1]), 0, []
    for _ in range(epoch_count):
        for inputs, targets in get_batches(X, y):
            dw, db = compute_gradients(inputs, targets, w, b)
            w, b = w - learning_rate * dw, b - learning_rate * db
        losses.append(compute_loss(X, y, w, b))
    return w, b, losses


@wrong("Return three things")
def train_sgd(compute_gradients, get_batches, X, y, learning_rate, epoch_count):
    w, b, losses = np.zeros((X.shape[1], 1)), 0, []
    for _ in range(epoch_count):
        for inputs, targets in get_batches(X, y):
            dw, db = compute_gradients(inputs, targets, w, b)
            w, b = w - learning_rate * dw, b - learning_rate * db
        losses.append(compute_loss(X, y, w, b))
    return w, b


@right
def train_sgd(compute_gradients, get_batches, X, y, learning_rate, epoch_count):
    w, b, losses = np.zeros((len(X[0]), 1)), 0, np.zeros(epoch_count)
    for epoch in range(epoch_count):
        for batch in get_batches(X, y):
            gradients = compute_gradients(*batch, w, b)
            w -= learning_rate * gradients[0]
            b -= learning_rate * gradients[1]
        losses[epoch] = np.mean((y - X @ w - b) ** 2)
    return w, b, losses


@wrong("the smallest eigenvalue")
def compute_max_learning_rate(X):
    A = np.column_stack([np.ones(len(X)), X])
    return 2 / np.linalg.eigvalsh(2 * A.T @ A / len(X))[0]


@wrong("Add the column of ones")
def compute_max_learning_rate(X):
    return 2 / np.linalg.eigvalsh(2 * X.T @ X / len(X)).max()


@wrong("divide the Hessian by the number")
def compute_max_learning_rate(X):
    A = np.column_stack([np.ones(len(X)), X])
    return 2 / np.linalg.eigvalsh(2 * A.T @ A).max()


@wrong("That is twice the limit. The Hessian has a factor 2 of its")
def compute_max_learning_rate(X):
    A = np.column_stack([np.ones(len(X)), X])
    return 2 / np.linalg.eigvalsh(A.T @ A / len(X)).max()


@right
def compute_max_learning_rate(X):
    A = np.column_stack([np.ones(len(X)), X])
    return len(X) / np.linalg.svd(A, compute_uv=False)[0] ** 2


@wrong("bias is not converted")
def convert_to_raw_units(w, b, means, stds):
    return w / stds[:, None], b


@wrong("every weight with every mean")
def convert_to_raw_units(w, b, means, stds):
    w = w / stds[:, None]
    return w, b - np.sum(w * means)


@right
def convert_to_raw_units(w, b, means, stds):
    return (w.T / stds).T, b - np.sum(w.ravel() * means / stds)


@right
def compute_max_learning_rate(X):
    A = np.hstack([np.ones((len(X), 1)), X])
    return 2 / max(np.linalg.eigvals(2 * A.T @ A / len(A)))
