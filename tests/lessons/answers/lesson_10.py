"""Answers to lesson 10 other than the reference. `test_checks.py` tries them."""


@wrong("Start at the first power")
def polynomial_features(x, degree):
    return x ** np.arange(degree)


@wrong("`degree` is too small by")
def polynomial_features(x, degree):
    return np.hstack([x**j for j in range(1, degree)])


@wrong("Leave out the column of ones")
def polynomial_features(x, degree):
    return x ** np.arange(degree + 1)


@right
def polynomial_features(x, degree):
    return np.cumprod(np.repeat(x, degree, axis=1), axis=1)


@wrong("X and y are in different orders, so rows have lost their labels. Use")
def split(X, y, n_valid, rng):
    X, y = rng.permutation(X), rng.permutation(y)
    return X[n_valid:], y[n_valid:], X[:n_valid], y[:n_valid]


@wrong("changes the caller's `X`")
def split(X, y, n_valid, rng):
    order = rng.permutation(len(X))
    X[:], y[:] = X[order], y[order]
    return X[n_valid:], y[n_valid:], X[:n_valid], y[:n_valid]


@wrong("always the same")
def split(X, y, n_valid, rng):
    return X[n_valid:], y[n_valid:], X[:n_valid], y[:n_valid]


@wrong("Some rows appear twice")
def split(X, y, n_valid, rng):
    order = rng.choice(len(X), len(X))
    valid, train = order[:n_valid], order[n_valid:]
    return X[train], y[train], X[valid], y[valid]


@wrong("The items of `(X[train], X[valid], y[train], y[valid])` are in the")
def split(X, y, n_valid, rng):
    order = rng.permutation(len(X))
    valid, train = order[:n_valid], order[n_valid:]
    return X[train], X[valid], y[train], y[valid]


@right
def split(X, y, n_valid, rng):
    held = np.zeros(len(X), dtype=bool)
    held[rng.choice(len(X), n_valid, replace=False)] = True
    return [X[~held], y[~held], X[held], y[held]]


@wrong("trained on its validation rows")
def cross_validate(predict, X, y, k):
    return [rmse(predict(X, y, X[i]), y[i]) for i in np.array_split(np.arange(len(X)), k)]


@wrong("When k does not divide n, the last rows are never validated.")
def cross_validate(predict, X, y, k):
    size = len(X) // k
    folds = [np.arange(i * size, (i + 1) * size) for i in range(k)]
    return [rmse(predict(np.delete(X, i, 0), np.delete(y, i, 0), X[i]), y[i]) for i in folds]


@wrong("`np.delete(X, i)` lacks an `axis`. Axis 0 runs down the rows, and")
def cross_validate(predict, X, y, k):
    folds = np.array_split(np.arange(len(X)), k)
    return [rmse(predict(np.delete(X, i), np.delete(y, i), X[i]), y[i]) for i in folds]


@wrong("Those are mean squared errors. Take the root of")
def cross_validate(predict, X, y, k):
    folds = np.array_split(np.arange(len(X)), k)
    errors = [predict(np.delete(X, i, 0), np.delete(y, i, 0), X[i]) - y[i] for i in folds]
    return [np.mean(e**2) for e in errors]


@right
def cross_validate(predict, X, y, k):
    Xs, ys, errors = np.array_split(X, k), np.array_split(y, k), np.zeros(k)
    for i in range(k):
        y_hat = predict(np.vstack(Xs[:i] + Xs[i + 1 :]), np.vstack(ys[:i] + ys[i + 1 :]), Xs[i])
        errors[i] = np.linalg.norm(y_hat - ys[i]) / len(y_hat) ** 0.5
    return errors


@wrong("a penalty on the bias. Its entry")
def ridge(X, y, alpha):
    A = np.c_[np.ones(len(X)), X]
    return np.linalg.solve(A.T @ A + len(X) * alpha * np.eye(A.shape[1]), A.T @ y)


@wrong("multiplied by n")
def ridge(X, y, alpha):
    A = np.c_[np.ones(len(X)), X]
    return np.linalg.solve(A.T @ A + np.diag([0] + [alpha] * X.shape[1]), A.T @ y)


@right
def ridge(X, y, alpha):
    n, d = X.shape
    centred = X - X.mean(axis=0)
    w = np.linalg.inv(centred.T @ centred + n * alpha * np.eye(d)) @ centred.T @ y
    return np.vstack([y.mean() - X.mean(axis=0) @ w, w])


@wrong("decays towards zero")
def anchored_step(w, b, grad_w, grad_b, anchor, learning_rate, alpha):
    return (1 - 2 * learning_rate * alpha) * w - learning_rate * grad_w, b - learning_rate * grad_b


@wrong("the new gap to the anchor")
def anchored_step(w, b, grad_w, grad_b, anchor, learning_rate, alpha):
    return (1 - 2 * learning_rate * alpha) * (
        w - anchor
    ) - learning_rate * grad_w, b - learning_rate * grad_b


@wrong("a penalty on the bias")
def anchored_step(w, b, grad_w, grad_b, anchor, learning_rate, alpha):
    keep = 1 - 2 * learning_rate * alpha
    return anchor + keep * (w - anchor) - learning_rate * grad_w, keep * b - learning_rate * grad_b


@wrong("added up")
def anchored_step(w, b, grad_w, grad_b, anchor, learning_rate, alpha):
    total = grad_w + alpha * sum(2 * (w[j] - anchor[j]) for j in range(len(w)))
    return w - learning_rate * total, b - learning_rate * grad_b


@wrong("changes the caller's `w`")
def anchored_step(w, b, grad_w, grad_b, anchor, learning_rate, alpha):
    w -= learning_rate * (grad_w + 2 * alpha * (w - anchor))
    return w, b - learning_rate * grad_b


@right
def anchored_step(w, b, grad_w, grad_b, anchor, learning_rate, alpha):
    share = 2 * learning_rate * alpha
    return (1 - share) * w + share * anchor - learning_rate * grad_w, b - learning_rate * grad_b


@right
def anchored_step(w, b, grad_w, grad_b, anchor, learning_rate, alpha):
    gap = w - anchor
    gap *= 1 - 2 * learning_rate * alpha
    return [anchor + gap - learning_rate * grad_w, b - grad_b * learning_rate]


@wrong("without `polyvander`")
def polynomial_features(x, degree):
    return np.polynomial.polynomial.polyvander(x[:, 0], degree)[:, 1:]


@wrong("without `d2l.load_array`")
def split(X, y, n_valid, rng):
    train, valid = d2l.load_array((X, y), len(X) - n_valid, seed=rng.integers(99))
    return *train, *valid


@wrong("the made-up examples")
def ridge(X, y, alpha):
    n, d = X.shape
    rows = np.vstack([np.c_[np.ones(n), X], np.sqrt(n * alpha) * np.eye(d + 1)[1:]])
    return np.linalg.lstsq(rows, np.vstack([y, np.zeros((d, 1))]), rcond=None)[0]


@wrong("on a new axis")
def polynomial_features(x, degree):
    return np.array([x**p for p in range(1, degree + 1)])


@wrong("drawn twice")
def split(X, y, n_valid, rng):
    i = rng.choice(len(X), n_valid)
    return np.delete(X, i, 0), np.delete(y, i, 0), X[i], y[i]


@wrong("D is a vector")
def ridge(X, y, alpha):
    A = np.hstack([np.ones((len(X), 1)), X])
    D = np.ones(A.shape[1])
    D[0] = 0
    return np.linalg.solve(A.T @ A + len(X) * alpha * D, A.T @ y)


@wrong("How large is the gap")
def next_to_try():
    return "c", "r"


@wrong("Does a small gap")
def next_to_try():
    return "a", "q"


@right
def next_to_try():
    return "A", "P"


@wrong("`sum` stands where `mean`")
def penalised_bias(y, alpha):
    return np.sum(y) / (1 + alpha)


@right
def penalised_bias(y, alpha):
    return y.sum() / (len(y) + len(y) * alpha)


@wrong("That standardises")
def min_max(X_train, X_test):
    mean, std = X_train.mean(axis=0), X_train.std(axis=0)
    return [(X - mean) / std for X in (X_train, X_test)]


@wrong("brackets")
def min_max(X_train, X_test):
    low, high = X_train.min(axis=0), X_train.max(axis=0)
    return (X_train - low) / (high - low), (X_test - low) / high - low


@right
def min_max(X_train, X_test):
    return [(X - np.min(X_train, 0)) / np.ptp(X_train, 0) for X in (X_train, X_test)]


@wrong("picked together")
def split(X, y, n_valid, rng):
    n = len(X)
    order = np.roll(np.arange(n), rng.integers(n))
    valid, train = order[:n_valid], order[n_valid:]
    return X[train], y[train], X[valid], y[valid]


@wrong("more often than others")
def split(X, y, n_valid, rng):
    n = len(X)
    order = np.append(rng.permutation(n - 1), n - 1)
    valid, train = order[:n_valid], order[n_valid:]
    return X[train], y[train], X[valid], y[valid]


@wrong("more often than others")
def split(X, y, n_valid, rng):
    n = len(X)
    order = np.arange(n)[:: rng.choice([-1, 1])]
    valid, train = order[:n_valid], order[n_valid:]
    return X[train], y[train], X[valid], y[valid]


@wrong("more often than others")
def split(X, y, n_valid, rng):
    n = len(X)
    order = np.argsort(rng.integers(2, size=n), kind="stable")
    valid, train = order[:n_valid], order[n_valid:]
    return X[train], y[train], X[valid], y[valid]


@right
def split(X, y, n_valid, rng):
    n = len(X)
    order = np.argsort(rng.random(n))
    valid, train = order[:n_valid], order[n_valid:]
    return X[train], y[train], X[valid], y[valid]
