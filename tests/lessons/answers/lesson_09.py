"""Answers to lesson 09 other than the reference. `test_checks.py` tries them."""


@wrong("old velocity")
def momentum_step(theta, velocity, gradient, learning_rate, beta):
    return theta + velocity, beta * velocity - learning_rate * gradient


@wrong("so add it")
def momentum_step(theta, velocity, gradient, learning_rate, beta):
    velocity = beta * velocity - learning_rate * gradient
    return theta - velocity, velocity


@wrong("sums gradients")
def momentum_step(theta, velocity, gradient, learning_rate, beta):
    velocity = beta * velocity + gradient
    return theta - learning_rate * velocity, velocity


@wrong("in place")
def momentum_step(theta, velocity, gradient, learning_rate, beta):
    velocity *= beta
    velocity -= learning_rate * gradient
    return theta + velocity, velocity


@wrong("Return two arrays")
def momentum_step(theta, velocity, gradient, learning_rate, beta):
    return np.sum(theta + beta * velocity - learning_rate * gradient)


@wrong("wrong order")
def momentum_step(theta, velocity, gradient, learning_rate, beta):
    velocity = beta * velocity - learning_rate * gradient
    return velocity, theta + velocity


@right
def momentum_step(theta, velocity, gradient, learning_rate, beta):
    new_theta = theta - gradient * learning_rate + velocity * beta
    return [new_theta, new_theta - theta]


@wrong("restarts in every epoch")
def run_optimiser(update, compute_gradient, theta, state, batches, epoch_count):
    path = [theta]
    for _ in range(epoch_count):
        for t, (X, y) in enumerate(batches, 1):
            theta, state = update(theta, state, compute_gradient(theta, X, y), t)
            path.append(theta)
    return path


@wrong("counts the epochs")
def run_optimiser(update, compute_gradient, theta, state, batches, epoch_count):
    path = [theta]
    for epoch in range(epoch_count):
        for X, y in batches:
            theta, state = update(theta, state, compute_gradient(theta, X, y), epoch + 1)
            path.append(theta)
    return path


@wrong("counted from 0")
def run_optimiser(update, compute_gradient, theta, state, batches, epoch_count):
    path = [theta]
    for _ in range(epoch_count):
        for X, y in batches:
            theta, state = update(theta, state, compute_gradient(theta, X, y), len(path) - 1)
            path.append(theta)
    return path


@wrong("initial state")
def run_optimiser(update, compute_gradient, theta, state, batches, epoch_count):
    path = [theta]
    for _ in range(epoch_count):
        for X, y in batches:
            theta, _ = update(theta, state, compute_gradient(theta, X, y), len(path))
            path.append(theta)
    return path


@wrong("initial theta is missing")
def run_optimiser(update, compute_gradient, theta, state, batches, epoch_count):
    path = []
    for _ in range(epoch_count):
        for X, y in batches:
            theta, state = update(theta, state, compute_gradient(theta, X, y), len(path) + 1)
            path.append(theta)
    return path


@wrong("in that order")
def run_optimiser(update, compute_gradient, theta, state, batches, epoch_count):
    path = [theta]
    for _ in range(epoch_count):
        for X, y in batches:
            theta, state = update(state, theta, compute_gradient(theta, X, y), len(path))
            path.append(theta)
    return path


@right
def run_optimiser(update, compute_gradient, theta, state, batches, epoch_count):
    path = [theta]
    for _ in range(epoch_count):
        for X, y in batches:
            theta, state = update(theta, state, compute_gradient(theta, X, y), len(path))
            path.append(theta)
    return path


@right
def run_optimiser(update, compute_gradient, theta, state, batches, epoch_count):
    path = [theta.copy()]
    for t, batch in enumerate([pair for _ in range(epoch_count) for pair in batches], start=1):
        theta, state = update(theta, state, gradient=compute_gradient(theta, *batch), t=t)
        path += [theta]
    return np.array(path)


@wrong("square root is missing")
def rmsprop_step(theta, second_moment, gradient, learning_rate, beta):
    average = beta * second_moment + (1 - beta) * gradient**2
    return theta - learning_rate * gradient / (average + 1e-7), average


@wrong("not under it")
def rmsprop_step(theta, second_moment, gradient, learning_rate, beta):
    average = beta * second_moment + (1 - beta) * gradient**2
    return theta - learning_rate * gradient / np.sqrt(average + 1e-7), average


@wrong("brackets")
def rmsprop_step(theta, second_moment, gradient, learning_rate, beta):
    average = beta * second_moment + (1 - beta) * gradient**2
    return theta - learning_rate * gradient / np.sqrt(average) + 1e-7, average


@wrong("weight `1 - beta`")
def rmsprop_step(theta, second_moment, gradient, learning_rate, beta):
    average = beta * second_moment + gradient**2
    return theta - learning_rate * gradient / (np.sqrt(average) + 1e-7), average


@right
def rmsprop_step(theta, second_moment, gradient, learning_rate, beta):
    average = second_moment + (1 - beta) * (np.square(gradient) - second_moment)
    return [theta - learning_rate / (average**0.5 + 10**-7) * gradient, average]


@wrong("uncorrected")
def adam_step(theta, first_moment, second_moment, gradient, t, learning_rate, beta1, beta2):
    first_moment = (beta1 * first_moment + (1 - beta1) * gradient) / (1 - beta1**t)
    second_moment = (beta2 * second_moment + (1 - beta2) * gradient**2) / (1 - beta2**t)
    return (
        theta - learning_rate * first_moment / np.sqrt(second_moment + 1e-07),
        first_moment,
        second_moment,
    )


@wrong("put that sum in brackets")
def adam_step(theta, first_moment, second_moment, gradient, t, learning_rate, beta1, beta2):
    first_moment = beta1 * first_moment + (1 - beta1) * gradient
    second_moment = beta2 * second_moment + (1 - beta2) * gradient**2
    u, s = (first_moment / (1 - beta1**t), second_moment / (1 - beta2**t))
    return (theta - learning_rate * u / np.sqrt(s) + 1e-07, first_moment, second_moment)


@wrong("Return three arrays")
def adam_step(theta, first_moment, second_moment, gradient, t, learning_rate, beta1, beta2):
    u = (beta1 * first_moment + (1 - beta1) * gradient) / (1 - beta1**t)
    s = (beta2 * second_moment + (1 - beta2) * gradient**2) / (1 - beta2**t)
    return theta - learning_rate * u / (np.sqrt(s) + 1e-07)


@right
def adam_step(theta, first_moment, second_moment, gradient, t, learning_rate, beta1, beta2):
    first_moment = first_moment + (gradient - first_moment) * (1 - beta1)
    second_moment = second_moment + (gradient * gradient - second_moment) * (1 - beta2)
    size = learning_rate * (1 - beta2**t) ** 0.5 / (1 - beta1**t)
    return (theta - size * first_moment / (second_moment**0.5 + 1e-07), first_moment, second_moment)


@wrong("plain momentum")
def nesterov_step(theta, velocity, compute_gradient, learning_rate, beta):
    velocity = beta * velocity - learning_rate * compute_gradient(theta)
    return theta + velocity, velocity


@wrong("`compute_gradient` is a function")
def nesterov_step(theta, velocity, compute_gradient, learning_rate, beta):
    velocity = beta * velocity - learning_rate * compute_gradient
    return theta + velocity, velocity


@wrong("moves `theta` twice")
def nesterov_step(theta, velocity, compute_gradient, learning_rate, beta):
    theta = theta + beta * velocity
    velocity = beta * velocity - learning_rate * compute_gradient(theta)
    return theta + velocity, velocity


@right
def nesterov_step(theta, velocity, compute_gradient, learning_rate, beta):
    ahead = np.add(theta, velocity * beta)
    new_theta = ahead - learning_rate * compute_gradient(ahead)
    return [new_theta, new_theta - theta]


@wrong("Could another optimiser beat it")
def stop_the_loop():
    return ("b", "q")


@wrong("uses no batches")
def stop_the_loop():
    return ("d", "s")


@right
def stop_the_loop():
    return ["D", "R"]
