"""Answers to lesson 15 other than the reference. `test_checks.py` tries them."""


@wrong("is no leaf")
def initialise_parameters(feature_count, std):
    w = std * torch.randn(feature_count, 1, requires_grad=True)
    return [w, torch.zeros(1, requires_grad=True)]


@wrong("must require a gradient")
def initialise_parameters(feature_count, std):
    return [(std * torch.randn(feature_count, 1)).requires_grad_(), torch.zeros(1)]


@wrong("is uniform")
def initialise_parameters(feature_count, std):
    w = std * torch.rand(feature_count, 1)
    return [w.requires_grad_(), torch.zeros(1, requires_grad=True)]


@wrong("w is flat")
def initialise_parameters(feature_count, std):
    w = std * torch.randn(feature_count)
    return [w.requires_grad_(), torch.zeros(1, requires_grad=True)]


@right
def initialise_parameters(feature_count, std):
    return torch.normal(0, std, (feature_count, 1), requires_grad=True), nn.Parameter(
        torch.zeros(1)
    )


@wrong("The matrix product is")
def predict(X, params):
    return X * params[0] + params[1]


@wrong("never added")
def predict(X, params):
    return torch.mm(X, params[0])


@right
def predict(X, params):
    return (X * params[0].T).sum(dim=1, keepdim=True) + params[1]


@wrong("With flat labels")
def compute_mse(y_hat, y):
    return torch.mean((y - y_hat) ** 2)


@wrong("not in the graph")
def compute_mse(y_hat, y):
    return ((y_hat - y.reshape(-1, 1)) ** 2).mean().item()


@wrong("no factor")
def compute_mse(y_hat, y):
    return ((y_hat - y.view(-1, 1)) ** 2 / 2).mean()


@wrong("PyTorch's own comes later")
def compute_mse(y_hat, y):
    return nn.MSELoss()(y_hat, y.reshape(-1, 1))


@right
def compute_mse(y_hat, y):
    return (y.flatten() - y_hat.flatten()).square().sum() / len(y)


@wrong("torch.no_grad")
def apply_sgd(params, learning_rate):
    for p in params:
        p -= learning_rate * p.grad
        p.grad = None


@wrong("never changed")
def apply_sgd(params, learning_rate):
    with torch.no_grad():
        for p in params:
            p = p - learning_rate * p.grad
            p.grad = None


@wrong("not cleared")
def apply_sgd(params, learning_rate):
    with torch.no_grad():
        for p in params:
            p.sub_(learning_rate * p.grad)


@right
def apply_sgd(params, learning_rate):
    for p in params:
        p.data -= learning_rate * p.grad
        p.grad.zero_()


@wrong("found no gradient")
def train_from_scratch(model, loss_function, update, params, loader, learning_rate, epoch_count):
    history = []
    for epoch in range(epoch_count):
        for X, y in loader:
            loss = loss_function(model(X, params), y)
            update(params, learning_rate)
            loss.backward()
            history.append(loss.item())
    return history


@wrong("counted once for each minibatch")
def train_from_scratch(model, loss_function, update, params, loader, learning_rate, epoch_count):
    history, epoch = [], 0
    while epoch < epoch_count:
        for X, y in loader:
            loss = loss_function(model(X, params), y)
            loss.backward()
            update(params, learning_rate)
            history.append(loss.item())
            epoch += 1
    return history


@wrong("plain float")
def train_from_scratch(model, loss_function, update, params, loader, learning_rate, epoch_count):
    history = []
    for epoch in range(epoch_count):
        for X, y in loader:
            loss = loss_function(model(X, params), y)
            loss.backward()
            update(params, learning_rate)
            history.append(loss)
    return history


@wrong("once for each epoch")
def train_from_scratch(model, loss_function, update, params, loader, learning_rate, epoch_count):
    history = []
    for epoch in range(epoch_count):
        for X, y in loader:
            loss = loss_function(model(X, params), y)
            loss.backward()
            history.append(loss.item())
        update(params, learning_rate)
    return history


@wrong("predictions first")
def train_from_scratch(model, loss_function, update, params, loader, learning_rate, epoch_count):
    history = []
    for epoch in range(epoch_count):
        for X, y in loader:
            loss = loss_function(y, model(X, params))
            loss.backward()
            update(params, learning_rate)
            history.append(loss.item())
    return history


@right
def train_from_scratch(model, loss_function, update, params, loader, learning_rate, epoch_count):
    history = []
    for epoch in range(epoch_count):
        for X, y in loader:
            for param in params:
                param.grad = None
            loss = loss_function(model(X, params), y)
            loss.backward()
            update(params, learning_rate)
            history.append(float(loss.detach()))
    return history


@wrong("Pair their rows")
def make_loader(X, y, batch_size, is_training):
    return DataLoader((X, y), batch_size, shuffle=is_training)


@wrong("always shuffles")
def make_loader(X, y, batch_size, is_training):
    return DataLoader(TensorDataset(X, y), batch_size, shuffle=True)


@wrong("features first")
def make_loader(X, y, batch_size, is_training):
    return DataLoader(TensorDataset(y, X), batch_size, is_training)


@wrong("Build the loader")
def make_loader(X, y, batch_size, is_training):
    return d2l.load_array((X, y), batch_size, is_training)


@right
def make_loader(X, y, batch_size, is_training):
    return DataLoader(list(zip(X, y, strict=True)), batch_size, is_training)


@wrong("second argument is the mean")
def build_model(feature_count, std):
    net = nn.Linear(feature_count, 1)
    nn.init.normal_(net.weight, std)
    nn.init.zeros_(net.bias)
    return net


@wrong("random default")
def build_model(feature_count, std):
    net = nn.Linear(feature_count, 1)
    nn.init.normal_(net.weight, 0, std)
    return net


@right
def build_model(feature_count, std):
    net = nn.Sequential(nn.Linear(in_features=feature_count, out_features=1))
    net[0].weight.data.normal_(0, std)
    net[0].bias.data.fill_(0)
    return net


@wrong("the loss class")
def configure_training(net, learning_rate):
    return nn.MSELoss, torch.optim.SGD(net.parameters(), learning_rate)


@wrong("does not use `learning_rate`")
def configure_training(net, learning_rate):
    return nn.MSELoss(), torch.optim.SGD(net.parameters())


@wrong("second result")
def configure_training(net, learning_rate):
    return torch.optim.SGD(net.parameters(), learning_rate), nn.MSELoss()


@right
def configure_training(net, learning_rate):
    return nn.functional.mse_loss, torch.optim.SGD([net.weight, net.bias], learning_rate)


@wrong("gradients accumulate")
def train_concisely(net, loss_function, optimiser, loader, epoch_count):
    history = []
    for epoch in range(epoch_count):
        for X, y in loader:
            loss = loss_function(net(X), y)
            loss.backward()
            optimiser.step()
            history.append(loss.item())
    return history


@wrong("never change")
def train_concisely(net, loss_function, optimiser, loader, epoch_count):
    history = []
    for epoch in range(epoch_count):
        for X, y in loader:
            loss = loss_function(net(X), y)
            loss.backward()
            optimiser.zero_grad()
            optimiser.step()
            history.append(loss.item())
    return history


@wrong("cleared once for each epoch")
def train_concisely(net, loss_function, optimiser, loader, epoch_count):
    history = []
    for epoch in range(epoch_count):
        for X, y in loader:
            loss = loss_function(net(X), y)
            loss.backward()
            optimiser.step()
            history.append(loss.item())
        optimiser.zero_grad()
    return history


@right
def train_concisely(net, loss_function, optimiser, loader, epoch_count):
    net.train()
    history = []
    for epoch in range(epoch_count):
        for X, y in loader:
            loss = loss_function(net(X), y)
            loss.backward()
            optimiser.step()
            net.zero_grad()
            history.append(loss.item())
    return history


@wrong("That adds up the pieces' means. Each should count only by its share")
def gather_gradients(w, b, pieces):
    w.grad = b.grad = None
    for X, y in pieces:
        ((X @ w + b - y) ** 2).mean().backward()


@wrong("A value in this line is None. A `.grad` is None before the first")
def gather_gradients(w, b, pieces):
    w.grad.zero_()
    b.grad.zero_()
    n = sum(len(y) for _, y in pieces)
    for X, y in pieces:
        (((X @ w + b - y) ** 2).sum() / n).backward()


@wrong("Call `backward` once for each piece, inside the loop, so that each")
def gather_gradients(w, b, pieces):
    w.grad = b.grad = None
    n = sum(len(y) for _, y in pieces)
    total = sum(((X @ w + b - y) ** 2).sum() for X, y in pieces)
    (total / n).backward()


@right
def gather_gradients(w, b, pieces):
    for param in (w, b):
        if param.grad is not None:
            param.grad.zero_()
    count = 0
    for X, y in pieces:
        ((X @ w + b - y) ** 2).sum().backward()
        count += len(y)
    w.grad /= count
    b.grad /= count


@wrong("The exponential is taken once")
class PositiveLinear(nn.Module):
    def __init__(self, w, b):
        super().__init__()
        self.v = nn.Parameter(w.log())
        self.w = self.v.exp()
        self.b = nn.Parameter(torch.tensor(b))

    def forward(self, X):
        return X @ self.w + self.b


@wrong("A tensor is needed here, and this is a plain")
class PositiveLinear(nn.Module):
    def __init__(self, w, b):
        super().__init__()
        self.v = nn.Parameter(w.log())
        self.b = nn.Parameter(b)

    def forward(self, X):
        return X @ self.v.exp() + self.b


@wrong("The bias is never trained. Only an `nn.Parameter` reaches the")
class PositiveLinear(nn.Module):
    def __init__(self, w, b):
        super().__init__()
        self.v = nn.Parameter(w.log())
        self.b = torch.tensor(b, requires_grad=True)

    def forward(self, X):
        return X @ self.v.exp() + self.b


@right
class PositiveLinear(nn.Module):
    def __init__(self, w, b):
        super().__init__()
        self.bias = nn.Parameter(torch.full((1,), b))
        self.free = nn.Parameter(w.log().T)

    def forward(self, X):
        return (X * self.free.exp()).sum(dim=1, keepdim=True) + self.bias
