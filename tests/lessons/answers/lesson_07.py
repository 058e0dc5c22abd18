"""Answers to lesson 07 other than the reference. `test_checks.py` tries them."""


@wrong("always shuffles")
def build_loader(features, labels, batch_size, is_train):
    return gluon.data.DataLoader(gluon.data.ArrayDataset(features, labels), batch_size, True)


@wrong("That is the dataset")
def build_loader(features, labels, batch_size, is_train):
    return gluon.data.ArrayDataset(features, labels)


@wrong("two arguments")
def build_loader(features, labels, batch_size, is_train):
    return gluon.data.DataLoader((features, labels), batch_size, shuffle=is_train)


@wrong("features first")
def build_loader(features, labels, batch_size, is_train):
    return gluon.data.DataLoader(gluon.data.ArrayDataset(labels, features), batch_size, is_train)


@wrong("without `d2l.load_array`")
def build_loader(features, labels, batch_size, is_train):
    return d2l.load_array((features, labels), batch_size, is_train)


@right
def build_loader(features, labels, batch_size, is_train):
    sampler = gluon.data.RandomSampler if is_train else gluon.data.SequentialSampler
    examples = gluon.data.SimpleDataset(list(zip(features, labels, strict=True)))
    return gluon.data.DataLoader(examples, batch_size=batch_size, sampler=sampler(len(labels)))


@wrong("after you have added the layer")
def build_net(sigma):
    net = nn.Sequential()
    net.initialize(init.Normal(sigma))
    net.add(nn.Dense(1))
    return net


@wrong("counts the outputs")
def build_net(sigma):
    net = nn.Dense(2)
    net.initialize(init.Normal(sigma))
    return net


@wrong("no activation")
def build_net(sigma):
    net = nn.Dense(1, activation="relu")
    net.initialize(init.Normal(sigma))
    return net


@wrong("number of features is fixed")
def build_net(sigma):
    net = nn.Dense(1, in_units=2)
    net.initialize(init.Normal(sigma))
    return net


@wrong("are uniform")
def build_net(sigma):
    net = nn.Dense(1)
    net.initialize(init.Uniform(sigma))
    return net


@wrong("is not `sigma`")
def build_net(sigma):
    net = nn.Dense(1)
    net.initialize(init.Normal(sigma**2))
    return net


@wrong("return nothing")
def build_net(sigma):
    return nn.Dense(1).initialize(init.Normal(sigma))


@right
def build_net(sigma):
    layer = nn.Dense(units=1, weight_initializer=init.Normal(sigma=sigma))
    layer.initialize()
    return layer


@right
def build_net(sigma):
    net = nn.HybridSequential()
    net.add(nn.Dense(1))
    net.collect_params().initialize(init=init.Normal(sigma))
    net.hybridize()
    return net


@wrong("loss function's class")
def build_loss_and_trainer(net, learning_rate):
    settings = {"learning_rate": learning_rate}
    return gluon.loss.L2Loss, gluon.Trainer(net.collect_params(), "sgd", settings)


@wrong("`collect_params()`")
def build_loss_and_trainer(net, learning_rate):
    return gluon.loss.L2Loss(), gluon.Trainer(net, "sgd", {"learning_rate": learning_rate})


@wrong("goes in a dict")
def build_loss_and_trainer(net, learning_rate):
    trainer = gluon.Trainer(net.collect_params(), "sgd", learning_rate=learning_rate)
    return gluon.loss.L2Loss(), trainer


@wrong("another model's parameters")
def build_loss_and_trainer(net, learning_rate):
    settings = {"learning_rate": learning_rate}
    return gluon.loss.L2Loss(), gluon.Trainer(fare.collect_params(), "sgd", settings)


@wrong("absolute loss")
def build_loss_and_trainer(net, learning_rate):
    settings = {"learning_rate": learning_rate}
    return absolute_loss, gluon.Trainer(net.collect_params(), "sgd", settings)


@right
def build_loss_and_trainer(net, learning_rate):
    from mxnet import optimizer

    algorithm = optimizer.SGD(learning_rate=learning_rate)
    return [gluon.loss.L2Loss(), gluon.Trainer(params=net.collect_params(), optimizer=algorithm)]


@wrong("gradient stale")
def train_net(net, loss, trainer, loader, epoch_count):
    history = []
    for epoch in range(epoch_count):
        for X, y in loader:
            with autograd.record():
                losses = loss(net(X), y)
            trainer.step(len(X))
            history.append(losses.mean().asscalar())
    return history


@wrong("both `net` and `loss` inside")
def train_net(net, loss, trainer, loader, epoch_count):
    history = []
    for epoch in range(epoch_count):
        for X, y in loader:
            y_hat = net(X)
            with autograd.record():
                losses = loss(y_hat, y)
            losses.backward()
            trainer.step(len(X))
            history.append(losses.mean().asscalar())
    return history


@wrong("batch size twice")
def train_net(net, loss, trainer, loader, epoch_count):
    history = []
    for epoch in range(epoch_count):
        for X, y in loader:
            with autograd.record():
                mean_loss = loss(net(X), y).mean()
            mean_loss.backward()
            trainer.step(X.shape[0])
            history.append(mean_loss.asscalar())
    return history


@right
def train_net(net, loss, trainer, loader, epoch_count):
    def take_step(X, y):
        with autograd.record():
            mean_loss = nd.mean(loss(pred=net(X), label=y))
        mean_loss.backward()
        trainer.step(batch_size=1)
        return mean_loss

    return [take_step(*batch) for _ in range(epoch_count) for batch in loader]


@wrong("second layer's bias alone")
def as_one_layer(net):
    first, second = net
    w = nd.dot(first.weight.data().T, second.weight.data().T)
    return w.asnumpy(), second.bias.data().asscalar()


@wrong("one layer alone")
def as_one_layer(net):
    return net[0].weight.data().asnumpy().T, net[0].bias.data().asnumpy()


@wrong("`.data()` gives the values")
def as_one_layer(net):
    return net[0].weight.T @ net[1].weight.T, net[1].bias


@right
def as_one_layer(net):
    d = net[0].weight.shape[1]
    b = net(nd.zeros((1, d))).asscalar()
    return net(nd.eye(d)).asnumpy() - b, b


@right
def as_one_layer(net):
    first, second = net
    w = nd.dot(first.weight.data().T, second.weight.data().T)
    return [w.asnumpy(), second(first.bias.data().reshape(1, -1)).asscalar()]


@wrong("The larger loss needs the smaller learning rate")
def convert_rate(learning_rate, source, target, batch_size):
    factor = {"mean": 1, "half mean": 0.5, "sum": batch_size, "half sum": batch_size / 2}
    return learning_rate * factor[target] / factor[source]


@wrong("The ½ is left out")
def convert_rate(learning_rate, source, target, batch_size):
    return learning_rate * batch_size ** (("sum" in source) - ("sum" in target))


@wrong("The batch size is left out")
def convert_rate(learning_rate, source, target, batch_size):
    return learning_rate * 2 ** (("half" in target) - ("half" in source))


@right
def convert_rate(learning_rate, source, target, batch_size):
    learning_rate *= 2 ** (("half" in target) - ("half" in source))
    return learning_rate * batch_size ** (("sum" in source) - ("sum" in target))


@wrong("Use `source` too")
def convert_rate(learning_rate, source, target, batch_size):
    return learning_rate / LOSSES[target](np.ones(batch_size))


@wrong("Put each to the test")
def batch_of_hundred():
    return "c", "r"


@wrong("Would less noise")
def batch_of_hundred():
    return "d", "p"


@right
def batch_of_hundred():
    return "D, R"


@wrong("put `gluon.data.` before each")
def build_loader(features, labels, batch_size, is_train):
    return DataLoader(ArrayDataset(features, labels), batch_size, shuffle=is_train)


@wrong("give the result another name")
def train_net(net, loss, trainer, loader, epoch_count):
    history = []
    for _ in range(epoch_count):
        for X, y in loader:
            with autograd.record():
                loss = loss(net(X), y)
            loss.backward()
            trainer.step(len(X))
            history.append(loss.mean().asscalar())
    return history


@wrong("A loader is not a function")
def train_net(net, loss, trainer, loader, epoch_count):
    history = []
    for _ in range(epoch_count):
        for X, y in loader():
            with autograd.record():
                losses = loss(net(X), y)
            losses.backward()
            trainer.step(len(X))
            history.append(losses.mean().asscalar())
    return history
