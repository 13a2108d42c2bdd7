"""Train a ResNet on CIFAR-10's binary batches in plain JAX, with each batch split over this machine's devices."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from feedline import recipes
from feedline.plugin.jax import FeedlineLoader


def first_weights(blocks):
    random = np.random.default_rng(0)

    def kernel(inputs, outputs):
        return random.normal(0, (2 / (9 * inputs)) ** 0.5, (3, 3, inputs, outputs)).astype(np.float32)

    widths = [width for width in (16, 32, 64) for _ in range(blocks)]
    pairs = zip([16, *widths], widths, strict=False)
    return {
        "stem": kernel(3, 16),
        "blocks": [(kernel(inputs, outputs), kernel(outputs, outputs)) for inputs, outputs in pairs],
        "head": np.zeros((64, 10), np.float32),
    }


def convolution(features, kernel, stride=1):
    """With layer normalisation, which keeps no running statistics."""
    axes = "NHWC", "HWIO", "NHWC"
    features = jax.lax.conv_general_dilated(features, kernel, (stride, stride), "SAME", dimension_numbers=axes)
    return jax.nn.standardize(features, axis=(1, 2, 3))


@jax.jit
def resnet(weights, images):
    features = jax.nn.relu(convolution(images, weights["stem"]))
    for first, second in weights["blocks"]:
        inputs, outputs = first.shape[2:]
        stride = outputs // inputs
        shortcut = jnp.pad(features[:, ::stride, ::stride], [(0, 0)] * 3 + [(0, outputs - inputs)])
        features = jax.nn.relu(convolution(jax.nn.relu(convolution(features, first, stride)), second) + shortcut)
    return features.mean((1, 2)) @ weights["head"]


def loss(weights, images, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(resnet(weights, images)), labels[:, None], 1).mean()


@jax.jit
def step(weights, momentum, rate, images, labels):
    momentum = jax.tree.map(lambda old, new: 0.9 * old + new, momentum, jax.grad(loss)(weights, images, labels))
    return jax.tree.map(lambda weight, change: weight - rate * change, weights, momentum), momentum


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

    weights = jax.device_put(first_weights(arguments.blocks), everywhere)
    momentum = jax.tree.map(jnp.zeros_like, weights)
    for epoch in range(arguments.epochs):
        for images, labels in training:
            weights, momentum = step(weights, momentum, 0.03 * (1 - epoch / arguments.epochs), images, labels)
        right = sum(int((resnet(weights, images).argmax(1) == labels).sum()) for images, labels in testing)
        print(f"epoch {epoch}: test accuracy {right / len(testing.dataset):.3f}")


if __name__ == "__main__":
    main()
