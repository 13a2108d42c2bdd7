"""Evaluate a Keras embedding model as FaceNet does on LFW: each face is embedded plain and mirrored.

FACES has a folder for each person, with files such as Ada/Ada_0001.png. PAIRS is in the format of LFW's pairs.txt.
"""

import argparse
from pathlib import Path

import keras
import numpy as np

from feedline import recipes
from feedline.plugin.tf import FeedlineDataset
from feedline.recipes import FaceControl


def read_pairs(pairs, faces, suffix):
    """After a header, each line is "name 1 2" for one person's faces, or "name 1 other 2"."""
    paths, same = [], []
    for fields in filter(None, map(str.split, pairs.read_text().splitlines()[1:])):
        same.append(len(fields) == 3)
        for name, number in fields[:2], (fields[0 if same[-1] else 2], fields[-1]):
            paths.append(str(faces / name / f"{name}_{int(number):04}{suffix}"))
    return paths, np.array(same)


def embed(model, paths, batch_size, fixed_standardization):
    control = np.tile([0, FaceControl.FLIP], len(paths)) + fixed_standardization * FaceControl.FIXED_STANDARDIZATION
    options = {"size": model.input_shape[1:3], "layout": "HWC", "batch_size": batch_size}
    pipeline = recipes.facenet(np.repeat(paths, 2), control=control, **options)
    embeddings = model.predict(FeedlineDataset(pipeline), verbose=0).reshape(len(paths), -1)  # plain beside mirrored
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def accuracies(distances, same, folds=10):
    """Each fold's, at the threshold that is best on the others."""
    right = (distances < np.arange(0, 4, 0.01)[:, None]) == same
    for fold in np.array_split(np.arange(len(same)), folds):
        yield right[np.delete(right, fold, 1).mean(1).argmax(), fold].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("model", help="a .keras file, from images to embeddings")
    parser.add_argument("--suffix", default=".png")
    parser.add_argument("--batch-size", type=int, default=100)
    parser.add_argument("--fixed-standardization", action="store_true")
    arguments = parser.parse_args()

    paths, same = read_pairs(arguments.pairs, arguments.faces, arguments.suffix)
    model = keras.saving.load_model(arguments.model)
    embeddings = embed(model, paths, arguments.batch_size, arguments.fixed_standardization)
    scores = list(accuracies(np.square(embeddings[::2] - embeddings[1::2]).sum(1), same))
    print(f"accuracy {np.mean(scores):.3f} ± {np.std(scores):.3f} on {len(same)} pairs")


if __name__ == "__main__":
    main()
