"""Answers to lesson 11 other than the reference. `test_checks.py` tries them."""


@wrong("the MSE and the MAE themselves")
def worst_shares(y_hat, y):
    errors = y_hat - y
    return np.mean(errors**2), np.mean(np.abs(errors))


@wrong("n times its share")
def worst_shares(y_hat, y):
    squares, sizes = (y - y_hat) ** 2, abs(y - y_hat)
    return squares.max() / squares.mean(), sizes.max() / sizes.mean()


@wrong("picked with its sign")
def worst_shares(y_hat, y):
    e = (y_hat - y).ravel()
    i = np.argmax(e)
    return e[i] ** 2 / (e @ e), abs(e[i]) / sum(abs(e))


@wrong("the sum is squared")
def worst_shares(y_hat, y):
    share = np.max(abs(y_hat - y)) / np.sum(abs(y_hat - y))
    return share**2, share


@right
def worst_shares(y_hat, y):
    sizes = sorted(abs(a - b) for a, b in zip(y_hat[:, 0], y[:, 0], strict=True))
    return [sizes[-1] ** power / sum(size**power for size in sizes) for power in (2, 1)]


@right
def worst_shares(y_hat, y):
    errors, n = y - y_hat, len(y)
    worst = errors[np.argmax(errors**2), 0]
    return worst**2 / n / np.mean(errors**2), abs(worst) / n / np.mean(abs(errors))


@wrong("`X * derivatives` lies the wrong way round here: a transpose is")
def huber_gradient(X, y, w, b, delta):
    derivatives = np.clip(X @ w + b - y, -delta, delta)
    return (X * derivatives).sum(axis=1, keepdims=True) / len(X), derivatives.mean()


@wrong("negative errors need a limit")
def huber_gradient(X, y, w, b, delta):
    derivatives = np.minimum(X @ w + b - y, delta)
    return X.T @ derivatives / len(X), derivatives.mean()


@wrong("The sign is wrong")
def huber_gradient(X, y, w, b, delta):
    derivatives = np.clip(y - X @ w - b, -delta, delta)
    return X.T @ derivatives / len(X), derivatives.mean()


@wrong("Those are sums. Divide by the number of")
def huber_gradient(X, y, w, b, delta):
    derivatives = np.clip(X @ w + b - y, -delta, delta)
    return X.T @ derivatives, derivatives.sum()


@right
def huber_gradient(X, y, w, b, delta):
    e = X @ w + b - y
    derivatives = np.where(abs(e) <= delta, e, delta * np.sign(e))
    return [(X * derivatives).mean(axis=0)[:, None], float(derivatives.mean())]


@wrong("Rows have lost their labels. Draw the row indices once, and use them")
def resample(X, y, rng):
    return rng.choice(X, len(X)), rng.choice(y, len(y))


@wrong("No row ever comes twice, so this is no resample. Draw with")
def resample(X, y, rng):
    rows = rng.permutation(len(X))
    return X[rows], y[rows]


@wrong("never drawn")
def resample(X, y, rng):
    rows = rng.integers(0, len(X) - 1, len(X))
    return X[rows], y[rows]


@right
def resample(X, y, rng):
    table = rng.choice(np.hstack([X, y]), len(X))
    return table[:, :-1], table[:, -1:]


@wrong("an interval for each resample")
def interval(estimates, level):
    return np.quantile(estimates, [(1 - level) / 2, (1 + level) / 2], axis=1)


@wrong("Each tail holds only half")
def interval(estimates, level):
    return np.quantile(estimates, [1 - level, level], axis=0)


@wrong("counts to 100")
def interval(estimates, level):
    return np.percentile(estimates, [(1 - level) / 2, (1 + level) / 2], axis=0)


@right
def interval(estimates, level):
    return np.percentile(estimates, [50 - 50 * level, 50 + 50 * level], axis=0)


@wrong("cannot find a NaN")
def drop_missing(X, y):
    keep = (X != np.nan).all(axis=1) & (y != np.nan).all(axis=1)
    return X[keep], y[keep]


@wrong("A missing label is left in. Look for NaN in y")
def drop_missing(X, y):
    keep = ~np.isnan(X).any(axis=1)
    return X[keep], y[keep]


@wrong("A zero is a made-up measurement")
def drop_missing(X, y):
    return np.nan_to_num(X), np.nan_to_num(y)


@right
def drop_missing(X, y):
    keep = [i for i in range(len(X)) if np.isfinite(X[i].sum() + y[i, 0])]
    return X[keep], y[keep]


@wrong("Leave out the first")
def one_hot(values, categories):
    return np.column_stack([values == name for name in categories]).astype(float)


@wrong("not from the values that occur")
def one_hot(values, categories):
    return np.column_stack([values == name for name in np.unique(values)[1:]]).astype(float)


@right
def one_hot(values, categories):
    return np.eye(len(categories))[[categories.index(value) for value in values], 1:]


@right
def one_hot(values, categories):
    return values[:, None] == np.array(categories[1:])


@wrong("has the size delta")
def huber_gradient(X, y, w, b, delta):
    e = X @ w + b - y
    p = np.where(abs(e) <= delta, e, np.sign(e))
    return X.T @ p / len(X), p.mean()


@wrong("a single example")
def resample(X, y, rng):
    i = rng.integers(len(X))
    return X[i], y[i]


@wrong("always the 95% interval")
def interval(estimates, level):
    return np.quantile(estimates, 0.025, axis=0), np.quantile(estimates, 0.975, axis=0)


@wrong("`np.isnan(y)` has shape (n, 1), and broadcasts with a flat mask to")
def drop_missing(X, y):
    k = ~(np.isnan(X).any(axis=1) | np.isnan(y))
    return X[k], y[k]


@wrong("The two costs are swapped")
def loaves_to_bake(y, k):
    return min(y.ravel(), key=lambda c: np.where(y < c, k * (c - y), y - c).sum())


@wrong("lies between two labels")
def loaves_to_bake(y, k):
    return np.percentile(y, 100 * k / (k + 1))


@right
def loaves_to_bake(y, k):
    return min(y.ravel(), key=lambda c: np.where(y > c, k * (y - c), c - y).sum())


@wrong("the line through all species")
def expected_depth():
    return "a", "p"


@wrong("two different questions")
def expected_depth():
    return "b", "r"


@right
def expected_depth():
    return "b q"


@wrong("one row, repeated")
def resample(X, y, rng):
    n = len(X)
    rows = np.full(n, rng.integers(n))
    return X[rows], y[rows]


@wrong("more often than others")
def resample(X, y, rng):
    n = len(X)
    rows = rng.uniform(0, n - 1, n).round().astype(int)
    return X[rows], y[rows]


@wrong("more often than others")
def resample(X, y, rng):
    n = len(X)
    rows = rng.integers(n, size=(2, n)).min(axis=0)
    return X[rows], y[rows]


@wrong("n independent draws")
def resample(X, y, rng):
    n = len(X)
    rows = np.resize(rng.integers(n, size=n // 2 + 1), n)
    return X[rows], y[rows]


@wrong("n independent draws")
def resample(X, y, rng):
    n = len(X)
    rows = np.append(rng.permutation(n)[1:], rng.integers(n))
    return X[rows], y[rows]


@wrong("n independent draws")
def resample(X, y, rng):
    n = len(X)
    rows = rng.permutation(2 * n)[:n] % n
    return X[rows], y[rows]


@wrong("n independent draws")
def resample(X, y, rng):
    n = len(X)
    rows = (rng.integers(n) + rng.integers(3, size=n)) % n
    return X[rows], y[rows]


@right
def resample(X, y, rng):
    n = len(X)
    rows = np.repeat(np.arange(n), rng.multinomial(n, np.full(n, 1 / n)))
    return X[rows], y[rows]


@right
def resample(X, y, rng):
    n = len(X)
    rows = [int(rng.random() * n) for _ in range(n)]
    return X[rows], y[rows]


@right
def resample(X, y, rng):
    n = len(X)
    rows = np.sort(rng.choice(n, n))
    return X[rows], y[rows]
