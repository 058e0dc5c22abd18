"""Answers to lesson 05 other than the reference. `test_checks.py` tries them."""


@wrong("different orders")
def data_iter(batch_size, features, labels):
    X, y = nd.shuffle(features), nd.shuffle(labels)
    for i in range(0, len(X), batch_size):
        yield X[i : i + batch_size], y[i : i + batch_size]


@wrong("still in order")
def data_iter(batch_size, features, labels):
    order = np.random.permutation(len(features))
    for i in range(0, len(features), batch_size):
        yield features[i : i + batch_size], labels[i : i + batch_size]


@wrong("are dropped")
def data_iter(batch_size, features, labels):
    order = np.random.permutation(len(features))
    for i in range(len(features) // batch_size):
        rows = order[i * batch_size : (i + 1) * batch_size]
        yield features[rows], labels[rows]


@wrong("Some examples come twice")
def data_iter(batch_size, features, labels):
    for i in range(0, len(features), batch_size):
        rows = np.random.permutation(len(features))[i : i + batch_size]
        yield features[rows], labels[rows]


@wrong("is empty")
def data_iter(batch_size, features, labels):
    order = np.random.permutation(len(features))
    for i in range(0, len(features), batch_size):
        yield features[order[i:batch_size]], labels[order[i:batch_size]]


@wrong("`return`")
def data_iter(batch_size, features, labels):
    order = np.random.permutation(len(features))
    for i in range(0, len(features), batch_size):
        rows = order[i : i + batch_size]
        return features[rows], labels[rows]


@wrong("without `d2l.load_array`")
def data_iter(batch_size, features, labels):
    yield from d2l.load_array((features, labels), batch_size)


@right
def data_iter(batch_size, features, labels):
    import random

    indices = list(range(len(features)))
    random.shuffle(indices)
    while indices:
        rows, indices = nd.array(indices[:batch_size]), indices[batch_size:]
        yield features.take(rows), labels.take(rows)


@right
def data_iter(batch_size, features, labels):
    order = np.random.permutation(features.shape[0])
    X, y = features[order], labels[order]
    return [(X[i : i + batch_size], y[i : i + batch_size]) for i in range(0, len(X), batch_size)]


@wrong("`nd.random.normal`")  # by chance, its mean or its spread is named first
def init_params(feature_count, sigma):
    w, b = nd.random.normal(sigma, shape=(feature_count, 1)), nd.zeros(1)
    w.attach_grad()
    b.attach_grad()
    return w, b


@wrong("`w` has no `.grad`")
def init_params(feature_count, sigma):
    w, b = nd.random.normal(shape=(feature_count, 1)), nd.zeros(1)
    w.attach_grad()
    b.attach_grad()
    return w * sigma, b


@wrong("returns nothing")
def init_params(feature_count, sigma):
    return nd.random.normal(0, sigma, (feature_count, 1)).attach_grad(), nd.zeros(1).attach_grad()


@wrong("`w` is flat")
def init_params(feature_count, sigma):
    w, b = nd.random.normal(0, sigma, feature_count), nd.zeros(1)
    w.attach_grad()
    b.attach_grad()
    return w, b


@wrong("is not `sigma`")
def init_params(feature_count, sigma):
    w, b = nd.random.normal(0, 0.01, (feature_count, 1)), nd.zeros(1)
    w.attach_grad()
    b.attach_grad()
    return w, b


@right
def init_params(feature_count, sigma):
    params = [nd.array(sigma * np.random.randn(feature_count, 1)), nd.array([0])]
    for param in params:
        param.attach_grad()
    return params


@wrong("has no `@`")
def linreg(X, w, b):
    return X @ w + b


@wrong("entry by entry")
def linreg(X, w, b):
    return b + X * w


@wrong("`X` goes first")
def linreg(X, w, b):
    return nd.dot(w, X) + b


@wrong("cannot take the gradient")
def linreg(X, w, b):
    return nd.array(X.asnumpy() @ w.asnumpy() + b.asnumpy())


@right
def linreg(X, w, b):
    return (X * w.T).sum(axis=1, keepdims=True) + b


@wrong("pairs every prediction with every label")
def squared_loss(y_hat, y):
    y.reshape(y_hat.shape)
    return 0.5 * (y_hat - y) ** 2


@wrong("no sum and no mean")
def squared_loss(y_hat, y):
    return nd.mean((y_hat - y.reshape(-1, 1)) ** 2) / 2


@wrong("The ½ is missing")
def squared_loss(y_hat, y):
    return nd.square(y.reshape(-1, 1) - y_hat)


@right
def squared_loss(y_hat, y):
    return 0.5 * nd.square(y.reshape(-1, 1) - y_hat)


@wrong("Nothing changed")
def sgd(params, learning_rate, batch_size):
    for i in range(len(params)):
        params[i] = params[i] - learning_rate * params[i].grad / batch_size


@wrong("never divided")
def sgd(params, learning_rate, batch_size):
    for param in params:
        param -= learning_rate * param.grad


@wrong("takes no `()`")
def sgd(params, learning_rate, batch_size):
    for param in params:
        param -= learning_rate * param.grad() / batch_size


@right
def sgd(params, learning_rate, batch_size):
    for i in range(len(params)):
        params[i] -= params[i].grad * (learning_rate / batch_size)
    return params


@wrong("actual number of rows")
def train_model(parts, w, b, features, labels, batch_size, learning_rate, epoch_count):
    get_batches, net, loss, optimizer = parts
    history = []
    for epoch in range(epoch_count):
        for X, y in get_batches(batch_size, features, labels):
            with autograd.record():
                losses = loss(net(X, w, b), y)
            losses.backward()
            optimizer((w, b), learning_rate, batch_size)
            history.append(losses.mean())
    return history


@wrong("Record the forward pass")
def train_model(parts, w, b, features, labels, batch_size, learning_rate, epoch_count):
    get_batches, net, loss, optimizer = parts
    history = []
    for epoch in range(epoch_count):
        for X, y in get_batches(batch_size, features, labels):
            y_hat = net(X, w, b)
            with autograd.record():
                losses = loss(y_hat, y)
            optimizer([w, b], learning_rate, len(X))
            history.append(losses.mean().asscalar())
    return history


@wrong("`net` and `loss` inside")
def train_model(parts, w, b, features, labels, batch_size, learning_rate, epoch_count):
    get_batches, net, loss, optimizer = parts
    history = []
    for epoch in range(epoch_count):
        for X, y in get_batches(batch_size, features, labels):
            y_hat = net(X, w, b)
            with autograd.record():
                losses = loss(y_hat, y)
            losses.backward()
            optimizer([w, b], learning_rate, len(X))
            history.append(losses.mean().asscalar())
    return history


@wrong("inside the `record` block")
def train_model(parts, w, b, features, labels, batch_size, learning_rate, epoch_count):
    get_batches, net, loss, optimizer = parts
    history = []
    for epoch in range(epoch_count):
        for X, y in get_batches(batch_size, features, labels):
            with autograd.record():
                losses = loss(net(X, w, b), y)
                losses.backward()
                optimizer([w, b], learning_rate, len(X))
            history.append(losses.mean().asscalar())
    return history


@wrong("exhausted")
def train_model(parts, w, b, features, labels, batch_size, learning_rate, epoch_count):
    get_batches, net, loss, optimizer = parts
    history, batches = [], get_batches(batch_size, features, labels)
    for epoch in range(epoch_count):
        for X, y in batches:
            with autograd.record():
                losses = loss(net(X, w, b), y)
            losses.backward()
            optimizer([w, b], learning_rate, len(y))
            history.append(losses.mean().asscalar())
    return history


@right
def train_model(parts, w, b, features, labels, batch_size, learning_rate, epoch_count):
    data_iter, linreg, squared_loss, sgd = parts
    history = []
    for epoch in range(epoch_count):
        for X, y in data_iter(batch_size=batch_size, features=features, labels=labels):
            with autograd.record():
                mean_loss = squared_loss(y_hat=linreg(X, w=w, b=b), y=y).mean()
                mean_loss.backward()
            sgd(params=(w, b), learning_rate=learning_rate, batch_size=1)
            history.append(mean_loss)
    return history


@wrong("keep their signs")
def absolute_loss(y_hat, y):
    return y_hat - y.reshape(-1, 1)


@wrong("pairs every prediction with every label")
def absolute_loss(y_hat, y):
    return nd.abs(y_hat - y)


@right
def absolute_loss(y_hat, y):
    return (y.reshape(-1, 1) - y_hat).abs()


@wrong("adds up every batch")
def gradient_left(errors, batch_size):
    grad = 0
    for start in range(0, len(errors), batch_size):
        grad += sum(errors[start : start + batch_size])
    return grad


@wrong("come out even")
def gradient_left(errors, batch_size):
    left = len(errors) % batch_size
    return float(np.sum(errors[len(errors) - left :]))


@right
def gradient_left(errors, batch_size):
    for start in range(0, len(errors), batch_size):
        grad = sum(errors[start : start + batch_size])
    return grad


@right
def gradient_left(errors, batch_size):
    return float(errors[-(len(errors) % batch_size or batch_size) :].sum())


@wrong("np.random.permutation")
def data_iter(batch_size, features, labels):
    order = nd.random.permutation(len(features))
    for i in range(0, len(features), batch_size):
        yield features[order[i : i + batch_size]], labels[order[i : i + batch_size]]


@wrong("Make it with `nd`")
def init_params(feature_count, sigma):
    params = np.random.normal(0, sigma, (feature_count, 1)), nd.zeros(1)
    for param in params:
        param.attach_grad()
    return params


@wrong("give the result another name")
def train_model(parts, w, b, features, labels, batch_size, learning_rate, epoch_count):
    get_batches, net, loss, optimizer = parts
    history = []
    for _ in range(epoch_count):
        for X, y in get_batches(batch_size, features, labels):
            with autograd.record():
                loss = loss(net(X, w, b), y)
            loss.backward()
            optimizer([w, b], learning_rate, len(X))
            history.append(loss.mean().asscalar())
    return history


@wrong("Pass it a list of your parameters")
def train_model(parts, w, b, features, labels, batch_size, learning_rate, epoch_count):
    get_batches, net, loss, optimizer = parts
    history = []
    for _ in range(epoch_count):
        for X, y in get_batches(batch_size, features, labels):
            with autograd.record():
                losses = loss(net(X, w, b), y)
            losses.backward()
            optimizer(params, learning_rate, len(X))
            history.append(losses.mean().asscalar())
    return history


@wrong("Some examples come twice")
def data_iter(batch_size, features, labels):
    for _ in range(len(labels) // batch_size):
        rows = np.random.randint(len(labels), size=batch_size)
        yield features[rows], labels[rows]
