"""Answers to lesson 04 other than the reference. `test_checks.py` tries them."""


@right
class LineModel:
    def __init__(self, w, b):
        self.W = tf.Variable(float(w))
        self.b = tf.Variable(float(b))

    def __call__(self, X):
        return tf.add(X * self.W, self.b)


@right
class LineModel(tf.Module):
    def __init__(self, w, b):
        self.W = tf.Variable(float(w))
        self.b = tf.Variable(float(b))

    def __call__(self, X):
        return tf.add(X * self.W, self.b)


@wrong("not float32")
class LineModel:
    def __init__(self, w, b):
        self.W = tf.Variable(w)
        self.b = tf.Variable(float(b))

    def __call__(self, X):
        return tf.add(X * self.W, self.b)


@wrong("must each be a `tf.Variable`")
class LineModel:
    def __init__(self, w, b):
        self.W = tf.constant(float(w))
        self.b = tf.constant(float(b))

    def __call__(self, X):
        return tf.add(X * self.W, self.b)


@wrong("must start at")
class LineModel:
    def __init__(self, w, b):
        self.W = tf.Variable(16.0)
        self.b = tf.Variable(10.0)

    def __call__(self, X):
        return tf.add(X * self.W, self.b)


@wrong("needs two matrices")
class LineModel:
    def __init__(self, w, b):
        self.W = tf.Variable(float(w))
        self.b = tf.Variable(float(b))

    def __call__(self, X):
        return tf.add(X @ self.W, self.b)


@wrong("with a capital")
class LineModel:
    def __init__(self, w, b):
        self.w = tf.Variable(float(w))
        self.b = tf.Variable(float(b))

    def __call__(self, X):
        return tf.add(X * self.w, self.b)


@wrong("bias is missing")
class LineModel:
    def __init__(self, w, b):
        self.W = tf.Variable(float(w))
        self.b = tf.Variable(float(b))

    def __call__(self, X):
        return X * self.W


@right
def compute_mse(y_hat, y):
    return tf.reduce_sum(tf.square(y - y_hat)) / len(y)


@wrong("sum of the squared")
def compute_mse(y_hat, y):
    return tf.reduce_sum(tf.square(y - y_hat))


@wrong("cannot differentiate")
def compute_mse(y_hat, y):
    return np.sum(tf.square(y - y_hat)) / len(y)


@wrong("no factor")
def compute_mse(y_hat, y):
    return tf.reduce_sum(tf.square(y - y_hat)) / (2 * len(y))


@wrong("twice")
def compute_mse(y_hat, y):
    return tf.reduce_mean(tf.square(y - y_hat)) / len(y)


@right
def take_step(model, loss_fn, X, y, learning_rate):
    with tf.GradientTape() as tape:
        y_hat = model(X)
        loss = loss_fn(y_hat, y)
    grads = tape.gradient(loss, (model.W, model.b))
    for i, variable in enumerate([model.W, model.b]):
        variable.assign(variable - learning_rate * grads[i])
    return loss


@right
def take_step(model, loss_fn, X, y, learning_rate):
    with tf.GradientTape() as tape:
        y_hat = model(X)
        loss = loss_fn(y_hat, y)
    grads = tape.gradient(loss, (model.W, model.b))
    for i, variable in enumerate([model.W, model.b]):
        variable.assign(variable - learning_rate * grads[i])
    return loss.numpy()


@wrong("Neither variable changed")
def take_step(model, loss_fn, X, y, learning_rate):
    with tf.GradientTape() as tape:
        y_hat = model(X)
        loss = loss_fn(y_hat, y)
    grads = tape.gradient(loss, (model.W, model.b))
    for i, variable in enumerate([model.W, model.b]):
        variable = variable - learning_rate * grads[i]
    return loss


@wrong("has no `-=`")
def take_step(model, loss_fn, X, y, learning_rate):
    with tf.GradientTape() as tape:
        y_hat = model(X)
        loss = loss_fn(y_hat, y)
    grads = tape.gradient(loss, (model.W, model.b))
    for i, variable in enumerate([model.W, model.b]):
        variable -= learning_rate * grads[i]
    return loss


@wrong("replaced a variable")
def take_step(model, loss_fn, X, y, learning_rate):
    with tf.GradientTape() as tape:
        y_hat = model(X)
        loss = loss_fn(y_hat, y)
    grads = tape.gradient(loss, (model.W, model.b))
    model.W = model.W - learning_rate * grads[0]
    model.b = model.b - learning_rate * grads[1]
    return loss


@wrong("gradient is None")
def take_step(model, loss_fn, X, y, learning_rate):
    y_hat = model(X)
    with tf.GradientTape() as tape:
        loss = loss_fn(y_hat, y)
    grads = tape.gradient(loss, (model.W, model.b))
    for i, variable in enumerate([model.W, model.b]):
        variable.assign(variable - learning_rate * grads[i])
    return loss


@wrong("Only the step is left")
def take_step(model, loss_fn, X, y, learning_rate):
    with tf.GradientTape() as tape:
        y_hat = model(X)
        loss = loss_fn(y_hat, y)
    grads = tape.gradient(loss, (model.W, model.b))
    for i, variable in enumerate([model.W, model.b]):
        variable.assign_sub(variable - learning_rate * grads[i])
    return loss


@wrong("uphill")
def take_step(model, loss_fn, X, y, learning_rate):
    with tf.GradientTape() as tape:
        y_hat = model(X)
        loss = loss_fn(y_hat, y)
    grads = tape.gradient(loss, (model.W, model.b))
    for i, variable in enumerate([model.W, model.b]):
        variable.assign(variable + learning_rate * grads[i])
    return loss


@wrong("swapped")
def take_step(model, loss_fn, X, y, learning_rate):
    with tf.GradientTape() as tape:
        y_hat = model(X)
        loss = loss_fn(y, y_hat)
    grads = tape.gradient(loss, (model.W, model.b))
    for i, variable in enumerate([model.W, model.b]):
        variable.assign(variable - learning_rate * grads[i])
    return loss


@right
def train_model(model, step_fn, loss_fn, X, y, learning_rate, epochs):
    rows = []
    while len(rows) < epochs:
        row = [model.W.numpy(), model.b.numpy()]
        rows.append([*row, step_fn(model, loss_fn, X, y, learning_rate=learning_rate)])
    return tuple(map(list, zip(*rows, strict=True)))


@right
def train_model(model, step_fn, loss_fn, X, y, learning_rate, epochs):
    rows = []
    while len(rows) < epochs:
        row = [model.W.numpy(), model.b.numpy()]
        rows.append([*row, step_fn(model, loss_fn, X, y, learning_rate=learning_rate)])
    return np.array(rows).T


@wrong("the variable itself")
def train_model(model, step_fn, loss_fn, X, y, learning_rate, epochs):
    rows = []
    while len(rows) < epochs:
        row = [model.W, model.b]
        rows.append([*row, step_fn(model, loss_fn, X, y, learning_rate=learning_rate)])
    return tuple(map(list, zip(*rows, strict=True)))


@wrong("off by one")
def train_model(model, step_fn, loss_fn, X, y, learning_rate, epochs):
    rows = []
    while len(rows) <= epochs:
        row = [model.W.numpy(), model.b.numpy()]
        rows.append([*row, step_fn(model, loss_fn, X, y, learning_rate=learning_rate)])
    return tuple(map(list, zip(*rows, strict=True)))


@wrong("recorded after")
def train_model(model, step_fn, loss_fn, X, y, learning_rate, epochs):
    rows = []
    while len(rows) < epochs:
        loss = step_fn(model, loss_fn, X, y, learning_rate)
        row = [model.W.numpy(), model.b.numpy()]
        rows.append([*row, loss])
    return tuple(map(list, zip(*rows, strict=True)))


@wrong("float64")
def as_column(values):
    t = tf.constant(np.array(values, dtype=float))
    tf.cast(t, tf.float32)
    return tf.reshape(t, (len(values), 1))


@wrong("one row")
def as_column(values):
    return tf.constant([list(values)], dtype=tf.float32)


@wrong("plain list")
def as_column(values):
    return tf.constant(values.reshape(len(values), 1), dtype=tf.float32)


@right
def as_column(values):
    return tf.convert_to_tensor([[float(v)] for v in values])


@right
def as_column(values):
    return tf.constant(np.reshape(values, (-1, 1)), dtype=tf.float32)


@wrong("Casting or reshaping a variable")
class LinearModel:
    def __init__(self, w, b):
        self.W = tf.cast(tf.Variable(w), tf.float32)
        self.b = tf.cast(tf.Variable(b), tf.float32)

    def __call__(self, X):
        return tf.matmul(X, self.W) + self.b


@wrong("does not start at")
class LinearModel:
    def __init__(self, w, b):
        self.W = tf.Variable(tf.zeros((len(w), 1)))
        self.b = tf.Variable(float(b))

    def __call__(self, X):
        return X @ self.W + self.b


@wrong("not with NumPy")
class LinearModel:
    def __init__(self, w, b):
        self.W = tf.Variable(w, dtype="float32")
        self.b = tf.Variable(b, dtype="float32")

    def __call__(self, X):
        return np.dot(X, self.W.numpy()) + self.b.numpy()


@right
class LinearModel:
    def __init__(self, w, b):
        self.W = tf.Variable(np.asarray(w, dtype="float32"))
        self.b = tf.Variable([float(b)])

    def __call__(self, X):
        return tf.add(tf.matmul(X, self.W), self.b)


@wrong("found no path")
def partials(f, w, b):
    point = [tf.Variable(float(w)), tf.Variable(float(b))]
    result = f(*point)
    with tf.GradientTape() as tape:
        return tape.gradient(result, point)


@wrong("plain number")
def partials(f, w, b):
    W, B = (tf.Variable(float(w)), tf.Variable(float(b)))
    with tf.GradientTape() as tape:
        out = f(w, b)
    return tape.gradient(out, [W, B])


@wrong("never called")
def partials(f, w, b):
    point = [tf.Variable(float(w)), tf.Variable(float(b))]
    with tf.GradientTape() as tape:
        out = f
    return tape.gradient(out, point)


@right
def partials(f, w, b):
    w, b = (tf.constant(w, tf.float64), tf.constant(b, tf.float64))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([w, b])
        value = f(w, b)
    return (tape.gradient(value, w), tape.gradient(value, b))


@wrong("Both faults")
def penalised_gradients(net, X, y, alpha):
    return broken_gradients(net, X, y, alpha)


@wrong("penalty has no effect")
def penalised_gradients(net, X, y, alpha):
    with tf.GradientTape() as tape:
        value = tf.reduce_mean(tf.square(net(X) - y)) + alpha * float(net.W) ** 2
    return tape.gradient(value, [net.W, net.b])


@wrong("the mean too")
def penalised_gradients(net, X, y, alpha):
    with tf.GradientTape() as tape:
        value = (net(X) - y) ** 2 + alpha * net.W**2
    return tape.gradient(tf.reduce_mean(value), [net.W, net.b])


@right
def penalised_gradients(net, X, y, alpha):
    with tf.GradientTape() as tape:
        value = (net(X) - y) ** 2 + alpha * tf.square(net.W)
    dW, db = tape.gradient(value, (net.W, net.b))
    return (dW / len(X), db / len(X))


@right
def penalised_gradients(net, X, y, alpha):
    with tf.GradientTape() as tape:
        value = tf.reduce_mean(tf.square(net(X) - y))
    dW, db = tape.gradient(value, [net.W, net.b])
    return (dW + 2 * alpha * net.W, db)


@wrong("cannot differentiate the predictions")
class LineModel:
    def __init__(self, w, b):
        self.W, self.b = tf.Variable(float(w)), tf.Variable(float(b))

    def __call__(self, X):
        return X * float(self.W) + self.b
