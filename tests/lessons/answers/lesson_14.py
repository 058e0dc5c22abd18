"""Answers to lesson 14 other than the reference. `test_checks.py` tries them."""


@wrong("mean absolute errors")
def rmse_by_group(table, group):
    roots = np.sqrt((table.label - table.prediction) ** 2)
    return roots.groupby(table[group]).mean()


@wrong("changes the caller's `table`")
def rmse_by_group(table, group):
    table["square"] = (table["label"] - table["prediction"]) ** 2
    return table.groupby(group)["square"].mean() ** 0.5


@wrong("averaged before they are squared")
def rmse_by_group(table, group):
    means = table.groupby(group)[["label", "prediction"]].mean()
    return np.sqrt((means["label"] - means["prediction"]) ** 2)


@right
def rmse_by_group(table, group):
    errors = {}
    for name in table[group].unique():
        rows = table[table[group] == name]
        errors[name] = np.linalg.norm(rows["label"] - rows["prediction"]) / len(rows) ** 0.5
    return pd.Series(errors)


@right
def rmse_by_group(table, group):
    return (table.label - table.prediction).pow(2).groupby(table[group]).mean().pow(0.5)


@wrong("A NaN reaches the regression")
def untidy_model(numeric, categorical, alpha):
    parts = [
        ("fill", SimpleImputer(strategy="median"), numeric),
        ("scale", StandardScaler(), numeric),
        ("names", OneHotEncoder(handle_unknown="ignore"), categorical),
    ]
    return Pipeline([("prepare", ColumnTransformer(parts)), ("ridge", Ridge(alpha))])


@wrong("The encoder refuses")
def untidy_model(numeric, categorical, alpha):
    numbers = Pipeline([("a", SimpleImputer(strategy="median")), ("b", StandardScaler())])
    parts = [("n", numbers, numeric), ("c", OneHotEncoder(), categorical)]
    return Pipeline([("prepare", ColumnTransformer(parts)), ("ridge", Ridge(alpha))])


@wrong("A column of names reaches")
def untidy_model(numeric, categorical, alpha):
    return Pipeline([("a", SimpleImputer(strategy="median")), ("ridge", Ridge(alpha))])


@right
def untidy_model(numeric, categorical, alpha):
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline

    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categorical),
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numeric),
    )
    return make_pipeline(columns, Ridge(alpha))


@wrong("still consecutive rows")
def cv_rmse(model, X, y, k, seed):
    np.random.seed(seed)
    scores = cross_val_score(model, X, y, cv=KFold(k), scoring="neg_root_mean_squared_error")
    return abs(np.mean(scores))


@wrong("not told to shuffle")
def cv_rmse(model, X, y, k, seed):
    folds = KFold(k, random_state=seed)
    return -cross_val_score(model, X, y, cv=folds, scoring="neg_root_mean_squared_error").mean()


@wrong("no score of that name")
def cv_rmse(model, X, y, k, seed):
    folds = KFold(k, shuffle=True, random_state=seed)
    return cross_val_score(model, X, y, cv=folds, scoring="rmse").mean()


@right
def cv_rmse(model, X, y, k, seed):
    folds = KFold(n_splits=k, shuffle=True, random_state=seed)
    squares = -cross_val_score(model, X, y, cv=folds, scoring="neg_mean_squared_error")
    return float(np.sqrt(squares).mean())


@wrong("the other way")
def move_origin(b, w1, w2, w12, c1, c2):
    return b - c1 * w1 - c2 * w2 + c1 * c2 * w12, w1 - c2 * w12, w2 - c1 * w12, w12


@wrong("The slopes stay as they were")
def move_origin(b, w1, w2, w12, c1, c2):
    return [b + np.dot([w1, w2], [c1, c2]), w1, w2, w12]


@right
def move_origin(b, w1, w2, w12, c1, c2):
    def at(x1, x2):
        return b + w1 * x1 + w2 * x2 + w12 * x1 * x2

    centre = at(c1, c2)
    return np.array([centre, at(c1 + 1, c2) - centre, at(c1, c2 + 1) - centre, w12])


@wrong("all the predictions together")
def bias_and_variance(fits, truth):
    return ((np.mean(fits, 0) - truth) ** 2).mean(), np.std(fits) ** 2


@wrong("before it is squared")
def bias_and_variance(fits, truth):
    return (fits.mean() - truth.mean()) ** 2, np.var(fits, axis=0).mean()


@right
def bias_and_variance(fits, truth):
    variance = fits.var(axis=0).mean()
    return np.mean((fits - truth) ** 2) - variance, variance


@wrong("Can a straight line follow")
def more_examples():
    return "b", "q"


@wrong("the true wave itself")
def more_examples():
    return "a", "p"


@right
def more_examples():
    return "C and P"


@wrong("feature j's own share")
def lasso_weights(X, y, alpha, sweeps):
    w = np.zeros(X.shape[1])
    for _ in range(sweeps):
        for j, x in enumerate(X.T):
            rho = x @ (y.ravel() - X @ w) / len(x)
            w[j] = (rho - np.clip(rho, -alpha / 2, alpha / 2)) / x.var()
    return w[:, None]


@wrong("n times too weak")
def lasso_weights(X, y, alpha, sweeps):
    w = np.zeros(X.shape[1])
    for _ in range(sweeps):
        for j, x in enumerate(X.T):
            rho = x @ (y.ravel() - X @ w + w[j] * x)
            w[j] = (rho - np.clip(rho, -alpha / 2, alpha / 2)) / (x @ x)
    return w[:, None]


@wrong("without scikit-learn")
def lasso_weights(X, y, alpha, sweeps):
    return Lasso(alpha / 2, max_iter=sweeps, tol=0).fit(X, y).coef_.reshape(-1, 1)


@right
def lasso_weights(X, y, alpha, sweeps):
    n, d = X.shape
    w = [0.0] * d
    for _ in range(sweeps):
        for j in range(d):
            r = y[:, 0] - sum(w[k] * X[:, k] for k in range(d) if k != j)
            z, rho = X[:, j] @ X[:, j] / n, X[:, j] @ r / n
            if rho > alpha / 2:
                w[j] = (rho - alpha / 2) / z
            elif rho < -alpha / 2:
                w[j] = (rho + alpha / 2) / z
            else:
                w[j] = 0
    return np.array(w).reshape(d, 1)


@wrong("one line for each feature")
def draw_path(ax, model_for, X, y, alphas):
    for alpha in alphas:
        ax.plot(model_for(alpha).fit(X, y).coef_, label=alpha)
    ax.legend()


@wrong("The points stand at 0, 1, 2")
def draw_path(ax, model_for, X, y, alphas):
    ax.plot([model_for(alpha).fit(X, y).coef_ for alpha in alphas])
    ax.set(xscale="log", xlabel="penalty", ylabel="weight")
    ax.legend(X.columns)


@right
def draw_path(ax, model_for, X, y, alphas):
    ax.semilogx(alphas, [model_for(alpha).fit(X, y).coef_ for alpha in alphas])
    ax.legend(X.columns)
    ax.axhline(0)
    ax.set(xlabel="penalty", ylabel="weight")


@right
def draw_path(ax, model_for, X, y, alphas):
    rows = [model_for(alpha).fit(X, y).coef_ for alpha in alphas]
    pd.DataFrame(rows, alphas, X.columns).plot(ax=ax, logx=True, xlabel="α", ylabel="weight")


@wrong("That is the threshold")
def emptying_penalty(X, y):
    return np.linalg.norm((X.T @ y).ravel(), np.inf) / len(y)


@wrong("A negative ρ")
def emptying_penalty(X, y):
    return max(2 * np.mean(x * y.ravel()) for x in X.T)


@right
def emptying_penalty(X, y):
    return max(abs(2 * np.mean(x * y.ravel())) for x in X.T)
