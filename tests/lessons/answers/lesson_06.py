"""Answers to lesson 06 other than the reference. `test_checks.py` tries them."""


@right
def make_dataset(features, labels, batch_size):
    data = tf.data.Dataset.from_tensor_slices((features, labels))
    data = data.shuffle(buffer_size=features.shape[0])
    return data.batch(batch_size).prefetch(1)


@right
def make_dataset(features, labels, batch_size):
    data = tf.data.Dataset.from_tensor_slices((features, labels))
    data = data.shuffle(buffer_size=1000, seed=3)
    return data.batch(batch_size)


@right
def make_dataset(features, labels, batch_size):
    columns = map(tf.data.Dataset.from_tensor_slices, [features, labels])
    data = tf.data.Dataset.zip(*columns)
    data = data.shuffle(buffer_size=features.shape[0])
    return data.batch(batch_size)


@wrong("original order")
def make_dataset(features, labels, batch_size):
    data = tf.data.Dataset.from_tensor_slices((features, labels))
    data.shuffle(buffer_size=features.shape[0])
    return data.batch(batch_size)


@wrong("only nearby")
def make_dataset(features, labels, batch_size):
    data = tf.data.Dataset.from_tensor_slices((features, labels))
    data = data.shuffle(buffer_size=batch_size)
    return data.batch(batch_size)


@wrong("Shuffle before you batch")
def make_dataset(features, labels, batch_size):
    data = tf.data.Dataset.from_tensor_slices((features, labels))
    data = data.batch(batch_size)
    return data.shuffle(len(labels))


@wrong("same order")
def make_dataset(features, labels, batch_size):
    data = tf.data.Dataset.from_tensor_slices((features, labels))
    data = data.shuffle(buffer_size=features.shape[0], reshuffle_each_iteration=False)
    return data.batch(batch_size)


@wrong("leaves examples out")
def make_dataset(features, labels, batch_size):
    data = tf.data.Dataset.from_tensor_slices((features, labels))
    data = data.shuffle(buffer_size=features.shape[0])
    return data.batch(batch_size, drop_remainder=True)


@wrong("each example once")
def make_dataset(features, labels, batch_size):
    data = tf.data.Dataset.from_tensor_slices((features, labels))
    data = data.shuffle(buffer_size=features.shape[0])
    return data.batch(batch_size).repeat()


@wrong("one tuple")
def make_dataset(features, labels, batch_size):
    data = tf.data.Dataset.from_tensor_slices(features, labels)
    data = data.shuffle(buffer_size=features.shape[0])
    return data.batch(batch_size)


@wrong("an axis too many")
def make_dataset(features, labels, batch_size):
    data = tf.data.Dataset.from_tensors((features, labels))
    data = data.shuffle(buffer_size=features.shape[0])
    return data.batch(batch_size)


@wrong("single examples")
def make_dataset(features, labels, batch_size):
    data = tf.data.Dataset.from_tensor_slices((features, labels))
    data = data.shuffle(buffer_size=features.shape[0])
    data.batch(batch_size)
    return data


@wrong("features come before")
def make_dataset(features, labels, batch_size):
    data = tf.data.Dataset.from_tensor_slices((labels, features))
    data = data.shuffle(buffer_size=features.shape[0])
    return data.batch(batch_size)


@wrong("Build the dataset yourself")
def make_dataset(features, labels, batch_size):
    return d2l.load_array((features, labels), batch_size)


@right
def build_model(feature_count, stddev):
    net = keras.Sequential()
    net.add(keras.layers.Dense(1, kernel_initializer=tf.initializers.RandomNormal(0, stddev)))
    net.build((None, feature_count))
    return net


@right
def build_model(feature_count, stddev):
    net = keras.Sequential()
    net.add(keras.layers.Dense(1, kernel_initializer=tf.initializers.RandomNormal(0, stddev)))
    net(tf.zeros((1, feature_count)))
    return net


@wrong("first argument of `RandomNormal`")
def build_model(feature_count, stddev):
    net = keras.Sequential()
    net.add(keras.layers.Dense(1, kernel_initializer=tf.initializers.RandomNormal(stddev)))
    net.build((None, feature_count))
    return net


@wrong("no parameters yet")
def build_model(feature_count, stddev):
    net = keras.Sequential()
    net.add(keras.layers.Dense(1, kernel_initializer=tf.initializers.RandomNormal(0, stddev)))
    return net


@wrong("number of outputs")
def build_model(feature_count, stddev):
    net = keras.Sequential()
    net.add(keras.layers.Dense(2, kernel_initializer=tf.initializers.RandomNormal(0, stddev)))
    net.build((None, feature_count))
    return net


@wrong("bias must start at zero")
def build_model(feature_count, stddev):
    net = keras.Sequential()
    net.add(keras.layers.Dense(1, bias_initializer=tf.initializers.RandomNormal(0, stddev)))
    net.build((None, feature_count))
    return net


@wrong("not from a normal")
def build_model(feature_count, stddev):
    net = keras.Sequential()
    net.add(keras.layers.Dense(1))
    net.build((None, feature_count))
    return net


@wrong("wrong standard deviation")
def build_model(feature_count, stddev):
    net = keras.Sequential()
    net.add(keras.layers.Dense(1, kernel_initializer=tf.initializers.RandomNormal(0, stddev**2)))
    net.build((None, feature_count))
    return net


@wrong("not linear")
def build_model(feature_count, stddev):
    net = keras.Sequential()
    net.add(
        keras.layers.Dense(
            1, activation="relu", kernel_initializer=tf.initializers.RandomNormal(0, stddev)
        )
    )
    net.build((None, feature_count))
    return net


@wrong("needs a comma")
def build_model(feature_count, stddev):
    layer = keras.layers.Dense(1, kernel_initializer=keras.initializers.RandomNormal(0, stddev))
    return keras.Sequential([keras.Input(shape=feature_count), layer])


@right
def make_loss():
    return tf.keras.losses.MeanSquaredError(reduction="mean")


@wrong("class itself")
def make_loss():
    return tf.keras.losses.MeanSquaredError


@wrong("for each example")
def make_loss():
    return tf.keras.losses.MSE


@wrong("does not square")
def make_loss():
    return tf.keras.losses.MeanAbsoluteError()


@right
def make_optimizer(learning_rate):
    return tf.optimizers.SGD(learning_rate)


@wrong("is fixed")
def make_optimizer(learning_rate):
    return tf.optimizers.SGD(0.03)


@wrong("another update rule")
def make_optimizer(learning_rate):
    return tf.optimizers.Adam(learning_rate)


@wrong("spells this keyword")
def make_optimizer(learning_rate):
    return tf.optimizers.SGD(lr=learning_rate)


@right
def train_with_tape(net, dataset, loss_fn, optimizer, epochs):
    history = []
    for epoch in range(epochs):
        for batch in dataset:
            with tf.GradientTape() as tape:
                y_hat = net(batch[0], training=True)
                value = loss_fn(batch[1], y_hat)
            grads = tape.gradient(value, net.trainable_weights)
            optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=True))
            history.append(value.numpy())
    return history


@right
def train_with_tape(net, dataset, loss_fn, optimizer, epochs):
    history = []
    for epoch in range(epochs):
        for batch in dataset:
            with tf.GradientTape() as tape:
                y_hat = net(batch[0], training=True)
                value = loss_fn(y_pred=y_hat, y_true=batch[1])
            grads = tape.gradient(value, net.trainable_weights)
            optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=True))
            history.append(value)
    return history


@wrong("labels come first")
def train_with_tape(net, dataset, loss_fn, optimizer, epochs):
    history = []
    for epoch in range(epochs):
        for batch in dataset:
            with tf.GradientTape() as tape:
                y_hat = net(batch[0], training=True)
                value = loss_fn(y_hat, batch[1])
            grads = tape.gradient(value, net.trainable_weights)
            optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=True))
            history.append(value.numpy())
    return history


@wrong("inside its block")
def train_with_tape(net, dataset, loss_fn, optimizer, epochs):
    history = []
    for epoch in range(epochs):
        for batch in dataset:
            y_hat = net(batch[0])
            with tf.GradientTape() as tape:
                value = loss_fn(batch[1], y_hat)
            grads = tape.gradient(value, net.trainable_weights)
            optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=True))
            history.append(value.numpy())
    return history


@wrong("never changed")
def train_with_tape(net, dataset, loss_fn, optimizer, epochs):
    history = []
    for epoch in range(epochs):
        for batch in dataset:
            with tf.GradientTape() as tape:
                y_hat = net(batch[0], training=True)
                value = loss_fn(batch[1], y_hat)
            grads = tape.gradient(value, net.trainable_weights)
            history.append(value.numpy())
    return history


@wrong("only one step")
def train_with_tape(net, dataset, loss_fn, optimizer, epochs):
    history = []
    for epoch in range(epochs):
        for batch in dataset:
            with tf.GradientTape() as tape:
                y_hat = net(batch[0], training=True)
                value = loss_fn(batch[1], y_hat)
            grads = tape.gradient(value, net.trainable_weights)
        optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=True))
        history.append(value.numpy())
    return history


@wrong("one loss for each epoch")
def train_with_tape(net, dataset, loss_fn, optimizer, epochs):
    history = []
    for epoch in range(epochs):
        for batch in dataset:
            with tf.GradientTape() as tape:
                y_hat = net(batch[0], training=True)
                value = loss_fn(batch[1], y_hat)
            grads = tape.gradient(value, net.trainable_weights)
            optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=True))
        history.append(value.numpy())
    return history


@wrong("always the mean squared")
def train_with_tape(net, dataset, loss_fn, optimizer, epochs):
    history = []
    for epoch in range(epochs):
        for batch in dataset:
            with tf.GradientTape() as tape:
                y_hat = net(batch[0], training=True)
                value = keras.losses.MeanSquaredError()(batch[1], y_hat)
            grads = tape.gradient(value, net.trainable_weights)
            optimizer.apply_gradients(zip(grads, net.trainable_weights, strict=True))
            history.append(value.numpy())
    return history


@right
def train_with_tape(net, dataset, loss_fn, optimizer, epochs):
    @tf.function
    def take_step(X, y):
        with tf.GradientTape() as tape:
            loss = loss_fn(y, net(X))
        optimizer.apply(tape.gradient(loss, net.trainable_variables), net.trainable_variables)
        return loss

    return [float(take_step(X, y)) for X, y in dataset.repeat(epochs)]


@right
def train_with_fit(net, dataset, loss_fn, optimizer, epochs):
    net.compile(optimizer, loss_fn)
    history = net.fit(dataset, epochs=epochs)
    return history.history["loss"]


@wrong("before `fit`")
def train_with_fit(net, dataset, loss_fn, optimizer, epochs):
    history = net.fit(dataset, epochs=epochs)
    return history.history["loss"]


@wrong("by its keyword")
def train_with_fit(net, dataset, loss_fn, optimizer, epochs):
    net.compile(optimizer, loss_fn)
    history = net.fit(dataset, epochs)
    return history.history["loss"]


@wrong("by their keywords")
def train_with_fit(net, dataset, loss_fn, optimizer, epochs):
    net.compile(loss_fn, optimizer)
    history = net.fit(dataset, epochs=epochs)
    return history.history["loss"]


@wrong("list alone")
def train_with_fit(net, dataset, loss_fn, optimizer, epochs):
    net.compile(optimizer, loss_fn)
    history = net.fit(dataset, epochs=epochs)
    return history


@wrong("not the optimiser that")
def train_with_fit(net, dataset, loss_fn, optimizer, epochs):
    net.compile("sgd", loss_fn)
    history = net.fit(dataset, epochs=epochs)
    return history.history["loss"]


@right
def train_with_huber(net, dataset, delta, learning_rate, epochs):
    net.compile(loss=tf.losses.Huber(delta=delta), optimizer=tf.optimizers.SGD(learning_rate))
    return np.array(net.fit(dataset, epochs=epochs).history["loss"])


@wrong("default of 1")
def train_with_huber(net, dataset, delta, learning_rate, epochs):
    net.compile(loss="huber", optimizer=tf.optimizers.SGD(learning_rate))
    return np.array(net.fit(dataset, epochs=epochs).history["loss"])


@wrong("default of 0.01")
def train_with_huber(net, dataset, delta, learning_rate, epochs):
    net.compile(loss=tf.losses.Huber(delta=delta), optimizer="sgd")
    return np.array(net.fit(dataset, epochs=epochs).history["loss"])


@wrong("the Huber loss itself")
def reverse_huber(y, y_hat, delta):
    return keras.losses.Huber(delta)(y, y_hat)


@wrong("with a kink")
def reverse_huber(y, y_hat, delta):
    e = tf.abs(y_hat - y)
    return tf.reduce_mean(tf.maximum(e, e * e / delta))


@wrong("need its size")
def reverse_huber(y, y_hat, delta):
    e = y_hat - y
    return tf.reduce_mean(tf.where(tf.abs(e) <= delta, e, (e**2 + delta**2) / 2 / delta))


@wrong("not NumPy")
def reverse_huber(y, y_hat, delta):
    e = np.abs(y_hat - y)
    return np.mean(np.where(e <= delta, e, (e**2 + delta**2) / 2 / delta))


@wrong("need one value, not an array")
def reverse_huber(y, y_hat, delta):
    e = tf.abs(y_hat - y)
    if e <= delta:
        return tf.reduce_mean(e)
    return tf.reduce_mean((e**2 + delta**2) / 2 / delta)


@right
def reverse_huber(y, y_hat, delta):
    e = tf.abs(y - y_hat)
    return tf.reduce_mean(e + tf.square(tf.maximum(e - delta, 0)) * 0.5 / delta)


@right
def reverse_huber(y, y_hat, delta):
    e, a = y_hat - y, 1 / (2 * delta)
    c = delta - a * delta**2
    return tf.reduce_sum(tf.where(abs(e) > delta, a * e**2 + c, abs(e))) / len(y)


@wrong("has no parameters yet")
def net_at(w, b):
    model = keras.Sequential([keras.layers.Dense(1)])
    model.set_weights([w, np.array([b])])
    return model


@wrong("takes NumPy arrays")
def net_at(w, b):
    model = keras.Sequential([keras.layers.Dense(1)])
    model(np.zeros((1, len(w))))
    model.set_weights([w, b])
    return model


@wrong("never uses `w`")
def net_at(w, b):
    return keras.Sequential([keras.layers.Dense(1, kernel_initializer=initializer)])


@wrong("shape")
def net_at(w, b):
    model = keras.Sequential([keras.layers.Dense(1)])
    model(np.zeros((1, 2)))
    model.set_weights([w, np.array([b])])
    return model


@right
def net_at(w, b):
    start = keras.initializers.Constant
    layer = keras.layers.Dense(1, kernel_initializer=start(w), bias_initializer=start(b))
    return keras.Sequential([layer])


@right
def net_at(w, b):
    model = tf.keras.Sequential([keras.Input((w.shape[0],))])
    model.add(keras.layers.Dense(1))
    model.layers[0].kernel.assign(w)
    model.layers[0].bias.assign([b])
    return model


@wrong("a list inside a list")
def train_with_tape(net, dataset, loss_fn, optimizer, epochs):
    history, variables = [], net.trainable_variables
    for _ in range(epochs):
        for X, y in dataset:
            with tf.GradientTape() as tape:
                loss = loss_fn(y, net(X))
            optimizer.apply([tape.gradient(loss, variables)], [variables])
            history.append(float(loss))
    return history


@wrong("a number as its optimiser")
def train_with_huber(net, dataset, delta, learning_rate, epochs):
    net.compile(learning_rate, keras.losses.Huber(delta))
    return net.fit(dataset, epochs=epochs, shuffle=False, verbose=0).history["loss"]


@wrong("That is a metric")
def make_loss():
    return keras.metrics.MeanSquaredError()
