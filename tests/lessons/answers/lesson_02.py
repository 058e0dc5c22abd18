"""Answers to lesson 02 other than the reference. `test_checks.py` tries them."""


@wrong("Subtract the means")
def fit_line(x, y):
    w = np.sum(x * y) / np.sum(x**2)
    return w, y.mean() - w * x.mean()


@wrong("Check the sign")
def fit_line(x, y):
    dx, dy = x - x.mean(), y - y.mean()
    w = np.sum(dx * dy) / np.sum(dx**2)
    return w, y.mean() + w * x.mean()


@wrong("in the wrong order")
def fit_line(x, y):
    dx, dy = x - x.mean(), y - y.mean()
    w = np.sum(dx * dy) / np.sum(dx**2)
    return y.mean() - w * x.mean(), w


@wrong("`x -= x_mean` changes the caller's `x` in place.")
def fit_line(x, y):
    x_mean, y_mean = x.mean(), y.mean()
    x -= x_mean
    w = np.sum(x * y) / np.sum(x**2)
    return w, y_mean - w * x_mean


@wrong("the `**` comes after the call")
def fit_line(x, y):
    dx, dy = x - x.mean(), y - y.mean()
    w = np.sum(dx * dy) / np.sum(dx) ** 2
    return w, y.mean() - w * x.mean()


@wrong("Python's own `sum` takes an array row by row. Use `np.sum`. The same")
def fit_line(x, y):
    dx, dy = x - x.mean(), y - y.mean()
    w = sum(dx * dy) / sum(dx**2)
    return w, y.mean() - w * x.mean()


@wrong("`dx.T @ dy / (dx.T @ dx)` is an array with one entry. `.item()` takes")
def fit_line(x, y):
    dx, dy = x - x.mean(), y - y.mean()
    w = dx.T @ dy / (dx.T @ dx)
    return w, y.mean() - w * x.mean()


@right
def fit_line(x, y):
    covariance = np.cov(x.ravel(), y.ravel())
    w = covariance[0, 1] / covariance[0, 0]
    return [w, np.mean(y - w * x)]


@wrong("The items of `[X, np.ones((len(X), 1))]` are in the wrong order")
def least_squares(X, y):
    A = np.hstack([X, np.ones((len(X), 1))])
    theta = np.linalg.inv(A.T @ A) @ (A.T @ y)
    return theta[1:], theta[0, 0]


@wrong("The bias column is missing, so the fit is forced through the")
def least_squares(X, y):
    return np.linalg.solve(X.T @ X, X.T @ y), 0.0


@wrong("the bias is the first entry")
def least_squares(X, y):
    A = with_ones(X)
    theta = np.linalg.solve(A.T @ A, A.T @ y)
    return theta[:-1], theta[-1, 0]


@wrong("right side lacks its transposed")
def least_squares(X, y):
    A = with_ones(X)
    theta = np.linalg.solve(A.T @ A, A @ y)
    return theta[1:], theta[0, 0]


@wrong("In `A.T * A`, `*` multiplies entry by entry, and a matrix product is")
def least_squares(X, y):
    A = with_ones(X)
    theta = np.linalg.solve(A.T * A, A.T @ y)
    return theta[1:], theta[0, 0]


@wrong("a row with one entry")
def least_squares(X, y):
    A = with_ones(X)
    theta = np.linalg.solve(A.T @ A, A.T @ y)
    return theta[1:], theta[0]


@wrong("Return the weights first")
def least_squares(X, y):
    A = with_ones(X)
    theta = np.linalg.solve(A.T @ A, A.T @ y)
    return theta[0], theta[1:]


@right
def least_squares(X, y):
    centred = X - X.mean(axis=0)
    w = np.linalg.solve(centred.T @ centred, centred.T @ y)
    return w, np.mean(y - X @ w)


@wrong("Subtract it from 1")
def r_squared(y_hat, y):
    return np.sum((y - y_hat) ** 2) / np.sum((y - y.mean()) ** 2)


@wrong("must use the labels")
def r_squared(y_hat, y):
    return 1 - np.sum((y - y_hat) ** 2) / np.sum((y_hat - y_hat.mean()) ** 2)


@wrong("a sum and the other a mean")
def r_squared(y_hat, y):
    return 1 - np.mean((y - y_hat) ** 2) / np.sum((y - y.mean()) ** 2)


@wrong("That ignores an error that all predictions share. Square the")
def r_squared(y_hat, y):
    return 1 - np.var(y - y_hat) / np.var(y)


@wrong("The residuals cancel before they are squared. Square each one, then")
def r_squared(y_hat, y):
    return 1 - np.sum(y - y_hat) ** 2 / np.sum((y - y.mean()) ** 2)


@wrong("Python's own `sum` takes an array row by row. Use `np.sum`. The same")
def r_squared(y_hat, y):
    return 1 - sum((y - y_hat) ** 2) / sum((y - y.mean()) ** 2)


@right
def r_squared(y_hat, y):
    return 1 - np.mean(np.square(y_hat - y)) / np.var(y)


@wrong("would count `k` times")
def weight_per_copy(w, k):
    return w


@wrong("right for two copies")
def weight_per_copy(w, k):
    return w / 2


@right
def weight_per_copy(w, k):
    return np.full(k, 1 / k)[0] * w


@wrong("Start from the last row")
def solve_triangular(R, z):
    return broken_solve(R, z)


@wrong("never reaches row 0")
def solve_triangular(R, z):
    theta = np.zeros((len(z), 1))
    for i in range(len(z) - 1, 0, -1):
        theta[i] = (z[i] - R[i] @ theta) / R[i, i]
    return theta


@wrong("changes the caller's `z`")
def solve_triangular(R, z):
    for i in reversed(range(len(z))):
        z[i] = (z[i] - R[i, i + 1 :] @ z[i + 1 :]) / R[i, i]
    return z


@wrong("without `np.linalg`")
def solve_triangular(R, z):
    return np.linalg.solve(R, z)


@right
def solve_triangular(R, z):
    theta = z.copy()
    for i in range(len(z) - 1, -1, -1):
        theta[i] /= R[i, i]
        theta[:i, 0] -= R[:i, i] * theta[i, 0]
    return theta


@wrong("In plot b, would any curve")
def needs_a_feature():
    return "b", "p"


@wrong("the normal equation for the bias column")
def needs_a_feature():
    return "a", "q"


@right
def needs_a_feature():
    return ["A", "R"]


@wrong("slope of the free line")
def slope_through(x, y, x0, y0):
    return np.polyfit(x.ravel() - x0, y.ravel() - y0, 1)[0]


@wrong("the squared runs below")
def slope_through(x, y, x0, y0):
    return np.sum((x - x0) * (y - y0)) / np.sum(x - x0)


@right
def slope_through(x, y, x0, y0):
    u = (x - x0).ravel()
    return float(u @ (y.ravel() - y0) / (u @ u))


@right
def least_squares(X, y):
    A = np.c_[np.ones(len(X)), X]
    theta = np.linalg.inv(A.T.dot(A)).dot(A.T).dot(y)
    return theta[1:], theta[0].item()


@wrong("fits the model for you")
def least_squares(X, y):
    theta = np.linalg.lstsq(with_ones(X), y, rcond=None)[0]
    return theta[1:], theta[0, 0]


@wrong("fits the model for you")
def least_squares(X, y):
    theta = np.linalg.pinv(with_ones(X)) @ y
    return theta[1:], theta[0, 0]


@wrong("fits the model for you")
def least_squares(X, y):
    from sklearn.linear_model import LinearRegression

    model = LinearRegression().fit(X, y)
    return model.coef_.T, model.intercept_[0]


@wrong("no ready-made fit")
def fit_line(x, y):
    return tuple(np.polyfit(x[:, 0], y[:, 0], 1))


@wrong("without calling a solver")
def weight_per_copy(w, k):
    return by_lstsq(np.ones((1, k)), [w])[0]


@wrong("a formula of your own")
def slope_through(x, y, x0, y0):
    from numpy.linalg import lstsq

    return lstsq(x - x0, y - y0, rcond=None)[0].item()
