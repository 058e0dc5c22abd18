"""Answers to lesson 12 other than the reference. `test_checks.py` tries them."""


@wrong("averaged before")
def baseline_rmse(y_train, y_valid):
    return np.sqrt((y_train.mean() - y_valid.mean()) ** 2)


@wrong("training error")
def baseline_rmse(y_train, y_valid):
    return y_train.std()


@wrong("mean absolute error")
def baseline_rmse(y_train, y_valid):
    return np.sqrt((y_valid - np.mean(y_train)) ** 2).mean()


@right
def baseline_rmse(y_train, y_valid):
    return float(np.hypot(y_valid.std(), y_valid.mean() - y_train.mean()))


@right
def baseline_rmse(y_train, y_valid):
    return np.linalg.norm(y_valid - np.average(y_train)) / len(y_valid) ** 0.5


@wrong("without `mean_price`")
def baseline_rmse(y_train, y_valid):
    return rmse(mean_price(y_train, y_train, y_valid), y_valid)


@right
def baseline_rmse(y_train, y_valid):
    return rmse(y_train.mean(), y_valid)


@wrong("not a copy")
def make_features(X):
    Z = X
    Z[:, 2] = np.log(Z[:, 2])
    return np.c_[Z, Z[:, 1] ** 2]


@wrong("added as a new column")
def make_features(X):
    return np.column_stack([X, np.log(X[:, 2]), X[:, 1] ** 2])


@wrong("rows of your result")
def make_features(X):
    date, age, distance, *rest = X.T
    return np.array([date, age, np.log(distance), *rest, age * age])


@right
def make_features(X):
    return np.array([[d, a, np.log(m), s, la, lo, a * a] for d, a, m, s, la, lo in X])


@right
def make_features(X):
    date, age, distance, *rest = X.T
    return np.array([date, age, np.log(distance), *rest, age * age]).T


@wrong("the first model too")
def count_wins(errors):
    return np.array([np.sum(row < errors[0]) for row in errors[1:]])


@wrong("defeats")
def count_wins(errors):
    return np.count_nonzero(errors - errors[0] > 0, axis=1)


@right
def count_wins(errors):
    return [sum((a < b for a, b in zip(row, errors[0], strict=True))) for row in errors]


@wrong("factor n")
def predict_ridge(X_train, y_train, X_new, alpha):
    Z, Z_new = scale(X_train, X_new)
    matrix = Z.T @ Z + alpha * np.eye(Z.shape[1])
    w = np.linalg.inv(matrix) @ Z.T @ y_train
    return Z_new @ w + np.mean(y_train)


@wrong("diagonal alone")
def predict_ridge(X_train, y_train, X_new, alpha):
    Z, Z_new = scale(X_train, X_new)
    matrix = Z.T @ Z + len(Z) * alpha
    w = np.linalg.inv(matrix) @ Z.T @ y_train
    return Z_new @ w + np.mean(y_train)


@wrong("bias is missing")
def predict_ridge(X_train, y_train, X_new, alpha):
    Z, Z_new = scale(X_train, X_new)
    matrix = Z.T @ Z + len(Z) * alpha * np.eye(Z.shape[1])
    w = np.linalg.inv(matrix) @ Z.T @ y_train
    return Z_new @ w


@wrong("raw features")
def predict_ridge(X_train, y_train, X_new, alpha):
    Z, _ = scale(X_train, X_new)
    matrix = Z.T @ Z + len(Z) * alpha * np.eye(Z.shape[1])
    w = np.linalg.inv(matrix) @ Z.T @ y_train
    return X_new @ w + np.mean(y_train)


@wrong("their own means")
def predict_ridge(X_train, y_train, X_new, alpha):
    Z, Z_new = ((X - X.mean(axis=0)) / X.std(axis=0) for X in (X_train, X_new))
    matrix = Z.T @ Z + len(Z) * alpha * np.eye(Z.shape[1])
    w = np.linalg.inv(matrix) @ Z.T @ y_train
    return Z_new @ w + np.mean(y_train)


@wrong("bias is penalised")
def predict_ridge(X_train, y_train, X_new, alpha):
    A, B = (np.c_[np.ones(len(Z)), Z] for Z in scale(X_train, X_new))
    return B @ np.linalg.solve(A.T @ A + len(A) * alpha * np.eye(A.shape[1]), A.T @ y_train)


@right
def predict_ridge(X_train, y_train, X_new, alpha):
    Z, Z_new = scale(X_train, X_new)
    matrix = Z.T @ Z + len(Z) * alpha * np.eye(Z.shape[1])
    w = np.linalg.inv(matrix) @ Z.T @ y_train
    return Z_new @ w + np.mean(y_train)


@right
def predict_ridge(X_train, y_train, X_new, alpha):
    A, B = (np.c_[np.ones(len(Z)), Z] for Z in scale(X_train, X_new))
    penalty = np.diag([0] + [alpha] * X_train.shape[1])
    return B @ np.linalg.solve(A.T @ A / len(A) + penalty, A.T @ y_train / len(A))


@wrong("stuck near the baseline")
def diagnose_runs():
    return ("shuffled labels", "low learning rate", "few examples", "high learning rate")


@wrong("Return 4 strings")
def diagnose_runs():
    return ("A", "B", "C", "D")


@right
def diagnose_runs():
    return ["Low learning rate", "Shuffled labels", "Few examples", "High learning rate"]


@wrong("keep their gaps")
def fill_missing(X_train, X_new):
    return broken_fill(X_train, X_new)


@wrong("their own means")
def fill_missing(X_train, X_new):
    return [np.where(np.isnan(X), np.nanmean(X, axis=0), X) for X in (X_train, X_new)]


@wrong("count as zeros")
def fill_missing(X_train, X_new):
    means = np.nansum(X_train, axis=0) / len(X_train)
    return [np.where(np.isnan(X), means, X) for X in (X_train, X_new)]


@right
def fill_missing(X_train, X_new):
    X_train, X_new = (X_train.copy(), X_new.copy())
    for train, new in zip(X_train.T, X_new.T, strict=True):
        typical = train[~np.isnan(train)].mean()
        train[np.isnan(train)] = new[np.isnan(new)] = typical
    return (X_train, X_new)


@wrong("its own neighbour")
def nearby_prices(places, y, new_places, radius):

    def feature(homes):
        near = np.linalg.norm(homes[:, None] - places, axis=2) < radius
        return np.array([y[row].mean() if row.any() else y.mean() for row in near])

    return (feature(places), feature(new_places))


@wrong("same building")
def nearby_prices(places, y, new_places, radius):

    def feature(homes):
        out = np.full((len(homes), 1), y.mean())
        for i, home in enumerate(homes):
            paid = [y[j] for j, p in enumerate(places) if 0 < np.hypot(*p - home) < radius]
            if paid:
                out[i] = np.mean(paid)
        return out

    return (feature(places), feature(new_places))


@wrong("no neighbour")
def nearby_prices(places, y, new_places, radius):
    A, B = (np.linalg.norm(P[:, None] - places, axis=2) < radius for P in (places, new_places))
    np.fill_diagonal(A, False)
    return (A @ y / A.sum(axis=1, keepdims=True), B @ y / B.sum(axis=1, keepdims=True))


@right
def nearby_prices(places, y, new_places, radius):

    def feature(home, others, prices):
        paid = [prices[j, 0] for j, p in enumerate(others) if np.hypot(*p - home) <= radius]
        return [sum(paid) / len(paid) if paid else y.mean()]

    old = [feature(p, np.delete(places, i, 0), np.delete(y, i, 0)) for i, p in enumerate(places)]
    return [np.array(old), np.array([feature(p, places, y) for p in new_places])]


@right
def nearby_prices(places, y, new_places, radius):
    A, B = (((P[:, None] - places) ** 2).sum(axis=2) < radius**2 for P in (places, new_places))
    np.fill_diagonal(A, False)
    return tuple(np.nan_to_num(M @ y / M.sum(axis=1)[:, None], nan=y.mean()) for M in (A, B))


@wrong("near plain least squares")
def price_homes(X_train, y_train, X_new):
    return predict_linear(X_train, y_train, X_new)


@wrong("not applied to `X_new`")
def price_homes(X_train, y_train, X_new):
    A, B = (np.c_[X, np.log(X[:, 2])] for X in (X_train, X_new))
    return predict_linear(scale(A, B)[0], y_train, B)


@wrong("a scaler fitted on `X_new`")
def price_homes(X_train, y_train, X_new):
    A, B = (np.c_[X, np.log(X[:, 2])] for X in (X_train, X_new))
    return predict_linear(scale(A, A)[0], y_train, scale(B, B)[0])


@wrong("not among your arguments")
def price_homes(X_train, y_train, X_new):
    A, B = (np.c_[X, np.log(X[:, 2])] for X in (features, X_new))
    return predict_linear(A, labels, B)


@wrong("convert the predictions back")
def price_homes(X_train, y_train, X_new):
    A, B = (np.c_[X, np.log(X[:, 2])] for X in (X_train, X_new))
    return predict_linear(A, np.log(y_train), B)


@right
def price_homes(X_train, y_train, X_new):
    """The least that passes: one new feature."""
    A, B = (np.c_[X, np.log(X[:, 2])] for X in (X_train, X_new))
    return predict_linear(A, y_train, B)


@right
def price_homes(X_train, y_train, X_new):
    """A model of the price's logarithm."""
    A, B = (np.c_[X, np.sqrt(X[:, 2]), X[:, 1] ** 2] for X in (X_train, X_new))
    return np.exp(predict_linear(A, np.log(y_train), B))


@right
def price_homes(X_train, y_train, X_new):
    """The third hint: a linear model, corrected by the residuals of nearby sales."""
    A, B = (np.c_[X, np.log(X[:, 2]), X[:, 1] ** 2] for X in (X_train, X_new))
    residuals = y_train - predict_linear(A, y_train, A)
    near = np.exp(-((X_new[:, None, 4:] - X_train[:, 4:]) ** 2).sum(axis=2) / 0.003**2)
    return predict_linear(A, y_train, B) + near @ residuals / (near.sum(axis=1, keepdims=True) + 2)
