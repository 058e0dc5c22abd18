"""Answers to lesson 17 other than the reference. `test_checks.py` tries them."""


@right
def make_optimizers(learning_rate, beta):
    result = {"Adam": tf.optimizers.Adam(learning_rate=learning_rate)}
    for name, momentum in [("SGD", 0.0), ("momentum", beta)]:
        result[name] = tf.optimizers.SGD(learning_rate, momentum)
    return result


@wrong("fixed at 0.9")
def make_optimizers(learning_rate, beta):
    result = {"Adam": tf.optimizers.Adam(learning_rate=learning_rate)}
    for name, momentum in [("SGD", 0.0), ("momentum", 0.9)]:
        result[name] = tf.optimizers.SGD(learning_rate, momentum)
    return result


@wrong("default learning rate")
def make_optimizers(learning_rate, beta):
    result = {"Adam": tf.optimizers.Adam()}
    for name, momentum in [("SGD", 0.0), ("momentum", beta)]:
        result[name] = tf.optimizers.SGD(learning_rate, momentum)
    return result


@wrong("exactly the keys")
def make_optimizers(learning_rate, beta):
    result = {"adam": tf.optimizers.Adam(learning_rate=learning_rate)}
    for name, momentum in [("SGD", 0.0), ("momentum", beta)]:
        result[name] = tf.optimizers.SGD(learning_rate, momentum)
    return result


@wrong("for momentum alone")
def make_optimizers(learning_rate, beta):
    result = {"Adam": tf.optimizers.Adam(learning_rate=learning_rate, beta_1=beta)}
    for name, momentum in [("SGD", 0.0), ("momentum", beta)]:
        result[name] = tf.optimizers.SGD(learning_rate, momentum)
    return result


@right
def make_train_step(net, loss_fn, optimizer):
    def step(inputs, targets):
        with tf.GradientTape() as tape:
            value = loss_fn(targets, net(inputs))
        grads = tape.gradient(value, net.trainable_weights)
        optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=False))
        return value

    return tf.function(step)


@right
def make_train_step(net, loss_fn, optimizer):
    def step(inputs, targets):
        with tf.GradientTape() as tape:
            value = loss_fn(targets, net(inputs))
        grads = tape.gradient(value, net.trainable_weights)
        optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=False))
        return value

    return tf.function(step, reduce_retracing=True)


@wrong("runs in Python")
def make_train_step(net, loss_fn, optimizer):
    def step(inputs, targets):
        with tf.GradientTape() as tape:
            value = loss_fn(targets, net(inputs))
        grads = tape.gradient(value, net.trainable_weights)
        optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=False))
        return value

    return step


@wrong("Return the tensor")
def make_train_step(net, loss_fn, optimizer):
    def step(inputs, targets):
        with tf.GradientTape() as tape:
            value = loss_fn(targets, net(inputs))
        grads = tape.gradient(value, net.trainable_weights)
        optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=False))
        return value.numpy()

    return tf.function(step)


@wrong("traced again")
def make_train_step(net, loss_fn, optimizer):
    def step(inputs, targets):
        with tf.GradientTape() as tape:
            value = loss_fn(targets, net(inputs))
        grads = tape.gradient(value, net.trainable_weights)
        optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=False))
        return value

    return lambda X, y: tf.function(step)(X, y)


@wrong("labels come first")
def make_train_step(net, loss_fn, optimizer):
    def step(inputs, targets):
        with tf.GradientTape() as tape:
            value = loss_fn(net(inputs), targets)
        grads = tape.gradient(value, net.trainable_weights)
        optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=False))
        return value

    return tf.function(step)


@right
def record_path(net, train_step, batches):
    path = np.zeros((len(batches) + 1, 2))
    for i in range(len(path)):
        path[i] = np.append(net.b.numpy(), net.w.numpy())
        if i < len(batches):
            train_step(*batches[i])
    return path


@wrong("last step is missing")
def record_path(net, train_step, batches):
    path = np.zeros((len(batches), 2))
    for i in range(len(path)):
        path[i] = np.append(net.b.numpy(), net.w.numpy())
        if i < len(batches):
            train_step(*batches[i])
    return path


@wrong("bias comes first")
def record_path(net, train_step, batches):
    path = np.zeros((len(batches) + 1, 2))
    for i in range(len(path)):
        path[i] = np.append(net.w.numpy(), net.b.numpy())
        if i < len(batches):
            train_step(*batches[i])
    return path


@wrong("two arguments")
def record_path(net, train_step, batches):
    path = np.zeros((len(batches) + 1, 2))
    for i in range(len(path)):
        path[i] = np.append(net.b.numpy(), net.w.numpy())
        if i < len(batches):
            train_step(batches[i])
    return path


@wrong("Take each number out")
def record_path(net, train_step, batches):
    path = [[net.b.numpy(), net.w.numpy()]]
    for X, y in batches:
        train_step(X, y)
        path.append([net.b.numpy(), net.w.numpy()])
    return np.array(path)


@right
def compare_optimizers(optimizers, make_net, train_fn):
    results = {}
    for name in optimizers:
        net = make_net()
        results[name] = train_fn(net, optimizers[name])
    return results


@wrong("share one model")
def compare_optimizers(optimizers, make_net, train_fn):
    results = {}
    net = make_net()
    for name in optimizers:
        results[name] = train_fn(net, optimizers[name])
    return results


@wrong("Call `make_net`")
def compare_optimizers(optimizers, make_net, train_fn):
    results = {}
    for name in optimizers:
        net = make_net
        results[name] = train_fn(net, optimizers[name])
    return results


@wrong("only its keys")
def compare_optimizers(optimizers, make_net, train_fn):
    results = {}
    for name in optimizers:
        net = make_net()
        results[name] = train_fn(net, name)
    return results


@right
class OwnMomentum(keras.optimizers.Optimizer):
    def __init__(self, learning_rate, beta):
        super().__init__(learning_rate=learning_rate)
        self.beta = beta

    def build(self, variables):
        super().build(variables)
        self.state = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient, variable, learning_rate):
        old = self.state[self._get_variable_index(variable)]
        new = old * self.beta - gradient * learning_rate
        old.assign(new)
        variable.assign(variable + new)


@wrong("plain SGD")
class OwnMomentum(keras.optimizers.Optimizer):
    def __init__(self, learning_rate, beta):
        super().__init__(learning_rate=learning_rate)
        self.beta = beta

    def build(self, variables):
        super().build(variables)
        self.state = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient, variable, learning_rate):
        old = self.state[self._get_variable_index(variable)]
        new = old * self.beta - gradient * learning_rate
        variable.assign(variable + new)


@wrong("uphill")
class OwnMomentum(keras.optimizers.Optimizer):
    def __init__(self, learning_rate, beta):
        super().__init__(learning_rate=learning_rate)
        self.beta = beta

    def build(self, variables):
        super().build(variables)
        self.state = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient, variable, learning_rate):
        old = self.state[self._get_variable_index(variable)]
        new = old * self.beta - gradient * learning_rate
        old.assign(new)
        variable.assign(variable - new)


@wrong("No variable changed")
class OwnMomentum(keras.optimizers.Optimizer):
    def __init__(self, learning_rate, beta):
        super().__init__(learning_rate=learning_rate)
        self.beta = beta

    def build(self, variables):
        super().build(variables)
        self.state = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient, variable, learning_rate):
        old = self.state[self._get_variable_index(variable)]
        new = old * self.beta - gradient * learning_rate
        old.assign(new)
        variable = variable + new


@wrong("a row for each feature")
class OwnDense(keras.layers.Layer):
    def build(self, input_shape):
        self.w = self.add_weight(shape=input_shape, initializer="ones")
        self.b = self.add_weight(shape=(1,), initializer="ones")

    def call(self, X):
        return X @ self.w + self.b


@wrong("needs the shape (1,)")
class OwnDense(keras.layers.Layer):
    def build(self, input_shape):
        self.w = self.add_weight(shape=(input_shape[1], 1), initializer="ones")
        self.b = self.add_weight(shape=(), initializer="ones")

    def call(self, X):
        return X @ self.w + self.b


@right
class OwnDense(keras.layers.Layer):
    def build(self, input_shape):
        self.w = self.add_weight(shape=[input_shape[1], 1], initializer=keras.initializers.Ones())
        self.b = self.add_weight(shape=(1,), initializer="ones")

    def call(self, X):
        return keras.ops.matmul(X, self.w) + self.b


@wrong("share a graph")
def count_graphs(n_train, n_valid, batch_size, epochs):
    count = 1
    for n in (n_train, n_valid):
        if n % batch_size:
            count += 1
    return count


@wrong("remainder of 0")
def count_graphs(n_train, n_valid, batch_size, epochs):
    return len({batch_size, n_train % batch_size, n_valid % batch_size})


@right
def count_graphs(n_train, n_valid, batch_size, epochs):
    return len(
        {min(batch_size, n - i) for n in (n_train, n_valid) for i in range(0, n, batch_size)}
    )


@wrong("must be taken by `optimizer`")
def make_train_step(net, loss_fn, optimizer):
    @tf.function
    def train_step(X, y):
        with tf.GradientTape() as tape:
            loss = loss_fn(y, net(X))
        [variable] = net.trainable_variables
        variable.assign_sub(optimizer.learning_rate * tape.gradient(loss, variable))
        return loss

    return train_step
