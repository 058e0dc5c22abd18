"""Answers to lesson 08 other than the reference. `test_checks.py` tries them."""


@wrong("still float64")
def build_dataset(features, labels, batch_size):
    features.astype(np.float32)
    labels.astype(np.float32)
    examples = list(zip(features, labels, strict=True))
    return GeneratorDataset(examples, ["data", "label"], shuffle=True).batch(batch_size)


@wrong("cannot shuffle a generator")
def build_dataset(features, labels, batch_size):
    examples = ((np.float32(features[i]), np.float32(labels[i])) for i in range(len(labels)))
    return GeneratorDataset(examples, ["data", "label"], shuffle=True).batch(batch_size)


@right
def build_dataset(features, labels, batch_size):
    examples = zip(np.float32(features), np.float32(labels), strict=True)
    return GeneratorDataset(examples, ["data", "label"], shuffle=True).batch(batch_size)


@wrong("single examples")
def build_dataset(features, labels, batch_size):
    examples = list(zip(np.float32(features), np.float32(labels), strict=True))
    dataset = GeneratorDataset(examples, ["data", "label"], shuffle=True)
    dataset.batch(batch_size)
    return dataset


@wrong("one pair")
def build_dataset(features, labels, batch_size):
    arrays = [np.float32(features), np.float32(labels)]
    return GeneratorDataset(arrays, ["data", "label"], shuffle=True).batch(batch_size)


@right
def build_dataset(features, labels, batch_size):
    def generate_examples():
        yield from zip(np.float32(features), np.float32(labels), strict=True)

    dataset = GeneratorDataset(source=generate_examples, column_names=["data", "label"])
    return dataset.shuffle(len(features)).batch(batch_size=batch_size)


@wrong("Keep the layer on `self`")
class LinearNet(nn.Cell):
    def __init__(self, feature_count):
        super().__init__()
        self.feature_count = feature_count

    def construct(self, X):
        return nn.Dense(self.feature_count, 1)(X)


@wrong("several outputs")
class LinearNet(nn.Cell):
    def __init__(self, feature_count):
        super().__init__()
        self.layer = nn.Dense(1, feature_count, weight_init="zeros", bias_init="zeros")

    def construct(self, X):
        return self.layer(X)


@wrong("`bias_init`")
class LinearNet(nn.Cell):
    def __init__(self, feature_count):
        super().__init__()
        self.layer = nn.Dense(feature_count, 1, weight_init="zeros", bias_init="ones")

    def construct(self, X):
        return self.layer(X)


@right
class LinearNet(nn.Cell):
    def __init__(self, feature_count):
        super().__init__()
        self.w = ms.Parameter(ops.zeros((feature_count, 1)))
        self.b = ms.Parameter(ops.zeros(1))

    def construct(self, X):
        return X @ self.w + self.b


@wrong("no momentum")
def build_model(net, learning_rate, momentum):
    return Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), learning_rate))


@wrong("`trainable_params()`")
def build_model(net, learning_rate, momentum):
    return Model(net, nn.MSELoss(), nn.Momentum(net, learning_rate, momentum))


@wrong("both a loss function and an optimiser")
def build_model(net, learning_rate, momentum):
    optimizer = nn.Momentum(net.trainable_params(), learning_rate, momentum)
    return Model(net, nn.MSELoss())


@right
def build_model(net, learning_rate, momentum):
    optimizer = nn.SGD(net.trainable_params(), momentum=momentum, learning_rate=learning_rate)
    return Model(network=net, optimizer=optimizer, loss_fn=nn.MSELoss(reduction="mean"))


@wrong("shares the cell's memory")
class TrainingHistory(Callback):
    def __init__(self, net):
        self.net, self.losses, self.params = net, [], []

    def on_train_step_end(self, run_context):
        self.losses.append(run_context.original_args().net_outputs)
        self.params.append(self.net.trainable_params())


@wrong("Append one list")
class TrainingHistory(Callback):
    def __init__(self, net):
        self.net, self.losses, self.params = net, [], []

    def on_train_step_end(self, run_context):
        self.losses.append(float(run_context.original_args().net_outputs))
        for param in self.net.trainable_params():
            self.params.append(param.asnumpy().copy())


@wrong("not in `run_context` itself")
class TrainingHistory(Callback):
    def __init__(self, net):
        self.net, self.losses, self.params = net, [], []

    def on_train_step_end(self, run_context):
        self.losses.append(float(run_context.net_outputs))


@right
class TrainingHistory(Callback):
    def __init__(self, net):
        self.net, self.losses, self.params = net, [], []

    def on_train_step_end(self, run_context):
        arrays = []
        for param in self.net.get_parameters():
            arrays.append(np.array(param.asnumpy()))
        self.params += [tuple(arrays)]
        self.losses += [run_context.original_args().net_outputs.asnumpy().item()]


@wrong("callbacks never run")
def train_and_predict(model, dataset, epoch_count, callbacks, new_features):
    model.train(epoch_count, dataset)
    return model.predict(ms.Tensor(np.float32(new_features))).asnumpy()


@wrong("number of epochs first")
def train_and_predict(model, dataset, epoch_count, callbacks, new_features):
    model.train(dataset, epoch_count, callbacks)
    return model.predict(ms.Tensor(np.float32(new_features))).asnumpy()


@wrong("Return a NumPy array")
def train_and_predict(model, dataset, epoch_count, callbacks, new_features):
    model.train(epoch_count, dataset, callbacks)
    return model.predict(ms.Tensor(np.float32(new_features)))


@right
def train_and_predict(model, dataset, epoch_count, callbacks, new_features):
    model.train(epoch=epoch_count, train_dataset=dataset, callbacks=callbacks)
    return model.predict_network(ms.Tensor(new_features.astype("float32"))).numpy()


@wrong("It runs on past a NaN")
class StopAbove(Callback):
    def __init__(self, limit):
        self.limit = limit

    def on_train_step_end(self, run_context):
        if float(run_context.original_args().net_outputs) > self.limit:
            run_context.request_stop()


@wrong("Call `run_context.request_stop()`")
class StopAbove(Callback):
    def __init__(self, limit):
        self.limit = limit

    def on_train_step_end(self, run_context):
        return not float(run_context.original_args().net_outputs) <= self.limit


@wrong("not in `run_context` itself")
class StopAbove(Callback):
    def __init__(self, limit):
        self.limit = limit

    def on_train_step_end(self, run_context):
        if not float(run_context.net_outputs) <= self.limit:
            run_context.request_stop()


@right
class StopAbove(Callback):
    def __init__(self, limit):
        super().__init__()
        self.limit = limit

    def on_train_step_end(self, run_context):
        if not run_context.original_args().net_outputs.asnumpy() <= self.limit:
            run_context.request_stop()


@wrong("A square is `x**2`")
class Quadratic(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(2, 1)

    def construct(self, x):
        return self.dense(ops.cat([x, x * 2], axis=1))


@wrong("two weights and one bias")
class Quadratic(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(1, 1)

    def construct(self, x):
        return self.dense(x + x**2)


@wrong("Keep the layer on `self`")
class Quadratic(nn.Cell):
    def construct(self, x):
        return nn.Dense(2, 1)(ops.cat([x, x**2], axis=1))


@wrong("with `axis=1`")
class Quadratic(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(2, 1)

    def construct(self, x):
        return self.dense(ops.cat([x, x**2]))


@right
class Quadratic(nn.Cell):
    def __init__(self):
        super().__init__()
        self.square, self.line = nn.Dense(1, 1, has_bias=False), nn.Dense(1, 1)

    def construct(self, x):
        return self.square(x * x) + self.line(x)
