"""Train a ResNet on CIFAR-10's binary batches in Keras, through the `input_fn` of TensorFlow's official one."""

import argparse

import keras
from keras import layers

from feedline.recipes.tf import input_fn


def convolution(features, width, side=3, stride=1):
    features = layers.Conv2D(width, side, stride, "same", use_bias=False)(features)
    return layers.BatchNormalization(momentum=0.9)(features)


def block(features, width):
    stride = width // features.shape[-1]
    body = convolution(layers.ReLU()(convolution(features, width, 3, stride)), width)
    return layers.ReLU()(body + (features if stride == 1 else convolution(features, width, 1, stride)))


def resnet(blocks):
    images = keras.Input((32, 32, 3))
    features = layers.ReLU()(convolution(images, 16))
    for width in 16, 32, 64:
        for _ in range(blocks):
            features = block(features, width)
    return keras.Model(images, layers.Dense(10, "softmax")(layers.GlobalAveragePooling2D()(features)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--blocks", type=int, default=3, help="for each width: 3 makes ResNet-20")
    arguments = parser.parse_args()

    training = input_fn(True, arguments.data_dir, arguments.batch_size, seed=0)
    testing = input_fn(False, arguments.data_dir, arguments.batch_size)

    keras.utils.set_random_seed(0)
    model = resnet(arguments.blocks)
    schedule = keras.optimizers.schedules.CosineDecay(3e-3, arguments.epochs * len(training))
    model.compile(keras.optimizers.AdamW(schedule), "categorical_crossentropy", metrics=["accuracy"])
    fitted = model.fit(training, epochs=arguments.epochs, validation_data=testing, shuffle=False, verbose=2)
    print(f"test accuracy {fitted.history['val_accuracy'][-1]:.3f}")


if __name__ == "__main__":
    main()
