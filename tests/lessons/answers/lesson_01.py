"""Answers to lesson 01 other than the reference. `test_checks.py` tries them."""


@wrong("End the function with `return`")
def house_price(area, walk, w_area, w_walk, b):
    price = w_area * area + w_walk * walk + b


@wrong("printed, not returned")
def house_price(area, walk, w_area, w_walk, b):
    print(w_area * area + w_walk * walk + b)


@wrong("The bias is missing")
def house_price(area, walk, w_area, w_walk, b):
    return w_area * area + w_walk * walk


@wrong("The walk's product is subtracted. Add it: the weight has its own")
def house_price(area, walk, w_area, w_walk, b):
    return w_area * area - w_walk * walk + b


@right
def house_price(area, walk, w_area, w_walk, b):
    return np.dot([area, walk, 1], [w_area, w_walk, b])


@wrong("`*` multiplies entry by entry, and adds nothing up. The matrix")
def predict(X, w, b):
    return X * w + b


@wrong("`*` multiplies entry by entry")
def predict(X, w, b):
    return X * w.T + b


@wrong("`w.T @ X.T + b` has the wrong shape here.")
def predict(X, w, b):
    return w.T @ X.T + b


@wrong("over the wrong axis")
def predict(X, w, b):
    return np.sum(X * w.T, axis=0) + b


@wrong("The bias is")
def predict(X, w, b):
    return X @ w


@wrong("Reshape the result")
def predict(X, w, b):
    return X @ w.ravel() + b


@right
def predict(X, w, b):
    return np.sum(X * w.T, axis=1, keepdims=True) + b


@wrong("(n, 1) - (n,) pairs every prediction with every label")
def mse(y_hat, y):
    return np.mean((y_hat - y) ** 2)


@wrong("a ½ too many")
def mse(y_hat, y):
    return np.mean((y_hat - y.reshape(-1, 1)) ** 2) / 2


@wrong("a sum where a mean is wanted")
def mse(y_hat, y):
    return np.sum((y_hat - y.reshape(-1, 1)) ** 2)


@wrong("The mean is squared. Square each error first, and then take the")
def mse(y_hat, y):
    return np.mean(y_hat - y.reshape(-1, 1)) ** 2


@wrong("`y_hat -= y.reshape(-1, 1)` changes the caller's `y_hat`")
def mse(y_hat, y):
    y_hat -= y.reshape(-1, 1)
    return np.mean(y_hat**2)


@wrong("an array with one entry")
def mse(y_hat, y):
    return sum((y_hat - y.reshape(-1, 1)) ** 2) / len(y)


@wrong("When `y` is flat, (n, 1) - (n,) pairs every prediction with every")
def mse(y_hat, y):
    y.reshape(-1, 1)
    return np.mean((y_hat - y) ** 2)


@right
def mse(y_hat, y):
    errors = y.ravel() - y_hat.ravel()
    return float(errors @ errors) / len(errors)


@wrong("Update `lowest`")
def best_constant(y, candidates):
    return broken_search(y, candidates)


@wrong("Let the loop finish")
def best_constant(y, candidates):
    lowest = np.inf
    for c in candidates:
        if rmse(c, y) < lowest:
            return c


@wrong("Return the candidate that earned it")
def best_constant(y, candidates):
    return min(rmse(c, y) for c in candidates)


@wrong("inside the `if`")
def best_constant(y, candidates):
    best, lowest = None, np.inf
    for c in candidates:
        score = rmse(c, y)
        if score < lowest:
            best = c
        lowest = score
    return best


@right
def best_constant(y, candidates):
    return min(candidates, key=lambda c: rmse(c, y))


@wrong("Is a district an amount")
def which_is_regression():
    return "b", "p"


@wrong("stored as a number too")
def which_is_regression():
    return "d", "p"


@wrong("Return one of")
def which_is_regression():
    return "d"


@right
def which_is_regression():
    return "D, q"


@wrong("still shares the sum among n")
def constant_without(n, c, typo):
    return c - typo / n


@wrong("brackets")
def constant_without(n, c, typo):
    return (n * c - typo) / n - 1


@right
def constant_without(n, c, typo):
    return c + (c - typo) / (n - 1)


@wrong("without `rmse`")
def mse(y_hat, y):
    return rmse(y_hat, y.reshape(-1, 1)) ** 2
