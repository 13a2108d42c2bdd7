"""Train a ResNet on CIFAR-10's binary batches in plain JAX, with each batch split over this machine's devices."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from jax.example_libraries import optimizers
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from feedline import recipes
from feedline.plugin.jax import FeedlineLoader


def first_weights(blocks):
    """Each block starts as its shortcut alone, so the network trains without normalisation and its statistics."""
    random = np.random.default_rng(0)

    def layer(inputs, outputs, gain=1, side=3):
        kernel = random.normal(0, gain * (2 / inputs) ** 0.5 / side, (side, side, inputs, outputs))
        return jnp.asarray(kernel, jnp.float32), jnp.zeros(outputs)

    widths = [width for width in (16, 32, 64) for _ in range(blocks)]
    body = [
        (layer(inputs, width), layer(width, width, gain=0), layer(inputs, width, side=1) if inputs < width else None)
        for inputs, width in zip([16, *widths], widths, strict=False)
    ]
    return layer(3, 16), body, layer(64, 10, gain=0, side=1)


def convolution(features, layer, stride=1):
    (kernel, bias), axes = layer, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(features, kernel, (stride, stride), "SAME", dimension_numbers=axes) + bias


@jax.jit
def resnet(weights, images):
    stem, body, head = weights
    features = jax.nn.relu(convolution(images, stem))
    for first, second, shortcut in body:
        change = convolution(jax.nn.relu(convolution(features, first, 2 if shortcut else 1)), second)
        features = jax.nn.relu(change + (convolution(features, shortcut, 2) if shortcut else features))
    return convolution(features, head).mean((1, 2))


def loss(weights, images, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(resnet(weights, images)), labels[:, None], 1).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--blocks", type=int, default=3, help="for each width: 3 makes ResNet-20")
    arguments = parser.parse_args()

    mesh = Mesh(jax.local_devices(), "batch")
    options = {"batch_size": arguments.batch_size, "layout": "HWC", "seed": 0}
    whole_batches = recipes.cifar10(arguments.data_dir, last_batch="drop", **options)
    training = FeedlineLoader(whole_batches, NamedSharding(mesh, PartitionSpec("batch")))
    everywhere = NamedSharding(mesh, PartitionSpec())  # the short last batch need not divide
    testing = FeedlineLoader(recipes.cifar10(arguments.data_dir, train=False, **options), everywhere)

    start, update, weights_of = optimizers.adam(optimizers.polynomial_decay(3e-3, arguments.epochs * len(training), 0))

    @jax.jit
    def step(number, state, images, labels):
        return number + 1, update(number, jax.grad(loss)(weights_of(state), images, labels), state)

    number, state = jax.device_put((0, start(first_weights(arguments.blocks))), everywhere)
    for epoch in range(arguments.epochs):
        for images, labels in training:
            number, state = step(number, state, images, labels)
        weights = weights_of(state)
        right = sum(int((resnet(weights, images).argmax(1) == labels).sum()) for images, labels in testing)
        print(f"epoch {epoch}: test accuracy {right / len(testing.dataset):.3f}")


if __name__ == "__main__":
    main()
