"""Answers to lesson 13 other than the reference. `test_checks.py` tries them."""


@wrong("rounded to zero")
def laplace_nll(residuals, c):
    likelihood = 1
    for r in residuals.ravel():
        likelihood *= 0.5 / c * np.exp(-abs(r) / c)
    return -np.log(likelihood)


@wrong("counts only once")
def laplace_nll(residuals, c):
    return abs(residuals / c).sum() - np.log(0.5 / c)


@wrong("without SciPy's")
def laplace_nll(residuals, c):
    return -stats.laplace.logpdf(residuals, scale=c).sum()


@right
def laplace_nll(residuals, c):
    return sum(np.log(2) + np.log(c) + abs(r) / c for r in residuals[:, 0])


@right
def laplace_nll(residuals, c):
    return residuals.size * (np.log(2 * c) + abs(residuals).mean() / c)


@wrong("holds no squares")
def likeliest_scale(residuals):
    return np.linalg.norm(residuals) / len(residuals) ** 0.5


@wrong("factor of 2")
def likeliest_scale(residuals):
    return abs(residuals).sum() / (2 * residuals.size)


@right
def likeliest_scale(residuals):
    return np.linalg.norm(residuals.ravel(), 1) / len(residuals)


@wrong("divided by n")
def standard_errors(X, y):
    A = with_ones(X)
    s = (y - A @ by_lstsq(A, y)).std()
    return s * np.linalg.inv(A.T @ A).diagonal() ** 0.5


@wrong("one degree of freedom too few")
def standard_errors(X, y):
    X = with_ones(X)
    n, d = X.shape
    r = y - X @ by_lstsq(X, y)
    return np.sqrt(np.diag(np.linalg.inv(X.T @ X)) * (r**2).sum() / (n - d - 1))


@wrong("no statistics library")
def standard_errors(X, y):
    return sm.OLS(y, with_ones(X)).fit().bse


@right
def standard_errors(X, y):
    Q, R = np.linalg.qr(with_ones(X))
    s = np.linalg.norm(y - Q @ Q.T @ y) / np.sqrt(len(y) - len(R))
    return s * np.linalg.norm(np.linalg.inv(R), axis=1)


@right
def standard_errors(X, y):
    M = np.linalg.pinv(with_ones(X))
    s = np.std(y - with_ones(X) @ M @ y, ddof=len(M))
    return [s * np.sqrt(row @ row) for row in M]


@wrong("depends on the sign of t")
def coefficient_table(estimates, errors, freedom, level):
    table = pd.DataFrame({"t": estimates / errors})
    table["p"] = 2 * (1 - stats.t.cdf(table["t"], freedom))
    reach = errors * stats.t.ppf(0.5 + level / 2, freedom)
    return table.assign(low=estimates - reach, high=estimates + reach)


@wrong("And t* leaves all")
def coefficient_table(estimates, errors, freedom, level):
    t, reach = estimates / errors, errors * stats.t.ppf(level, freedom)
    p = 1 - stats.t.cdf(abs(t), freedom)
    return pd.DataFrame({"t": t, "p": p, "low": estimates - reach, "high": estimates + reach})


@right
def coefficient_table(estimates, errors, freedom, level):
    rows = {}
    for name in estimates.index:
        t = estimates[name] / errors[name]
        low, high = stats.t.interval(level, freedom, estimates[name], errors[name])
        rows[name] = {"low": low, "high": high, "t": t, "p": 2 * stats.t.sf(abs(t), freedom)}
    return pd.DataFrame(rows).T


@wrong("Is zero the only value")
def read_result():
    return "b", "p"


@wrong("assumes a hypothesis")
def read_result():
    return "a", "q"


@right
def read_result():
    return "A, R"


@wrong("adds two standard deviations")
def interval_margins(X, X_new, s, level):
    A, B = with_ones(X), with_ones(X_new)
    t = stats.t.ppf(1 - (1 - level) / 2, len(X) - X.shape[1] - 1)
    mean = t * s * np.diag(B @ np.linalg.inv(A.T @ A) @ B.T) ** 0.5
    return mean, mean + t * s


@wrong("wrong degrees of freedom")
def interval_margins(X, X_new, s, level):
    h = ((with_ones(X_new) @ np.linalg.pinv(with_ones(X))) ** 2).sum(axis=1)
    t = stats.t.ppf(0.5 + level / 2, len(X) - 1)
    return t * np.sqrt(s**2 * h), t * np.sqrt(s**2 * h + s**2)


@right
def interval_margins(X, X_new, s, level):
    h = ((with_ones(X_new) @ np.linalg.pinv(with_ones(X))) ** 2).sum(axis=1)
    t = -stats.t.ppf((1 - level) / 2, len(X) - X.shape[1] - 1)
    return [t * np.sqrt(s**2 * h), t * np.sqrt(s**2 * h + s**2)]


@wrong("Only one end")
def coverage(centres, margins, targets):
    return (targets < centres + margins).sum(axis=0) / len(targets)


@wrong("interval counts as a hit")
def coverage(centres, margins, targets):
    return ((targets > centres - margins) | (targets < centres + margins)).mean(axis=0)


@right
def coverage(centres, margins, targets):
    inside = (centres - margins < targets) & (targets < centres + margins)
    return inside.sum(axis=0) / len(inside)


@wrong("The fits have no bias")
def inflation_factors(X):
    factors = []
    for j, x in enumerate(X.T):
        rest = np.delete(X, j, axis=1)
        factors.append(x.var() / np.mean((x - rest @ by_lstsq(rest, x)) ** 2))
    return factors


@wrong("root of the VIF")
def inflation_factors(X):
    return np.diag(np.linalg.inv(np.corrcoef(X.T))) ** 0.5


@right
def inflation_factors(X):
    return np.diag(np.linalg.inv(np.corrcoef(X.T)))


@wrong("still in their old order")
def quantile_plot(ax, residuals):
    n = len(residuals)
    ax.scatter(stats.norm.ppf((np.arange(1, n + 1) - 0.5) / n), np.sort(residuals))
    ax.set(xlabel="Gaussian", ylabel="residual")


@wrong("Nothing is drawn on `ax`")
def quantile_plot(ax, residuals):
    n = len(residuals)
    d2l.plt.plot(stats.norm.ppf((np.arange(n) + 0.5) / n), np.sort(residuals, axis=0))


@right
def quantile_plot(ax, residuals):
    n = len(residuals)
    ax.scatter([stats.norm.ppf((i - 0.5) / n) for i in range(1, n + 1)], sorted(residuals[:, 0]))
    ax.axhline(0)
    ax.set_xlabel("Gaussian")
    ax.set_ylabel("residual")


@wrong("without SciPy's `laplace`")
def likeliest_scale(residuals):
    return stats.laplace.fit(residuals, floc=0)[1]


@wrong("no statistics library")
def standard_errors(X, y):
    return np.sqrt(np.diag(sm.WLS(y, with_ones(X)).fit().cov_params()))
