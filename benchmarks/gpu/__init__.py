"""ImageNet training on one GPU: `python -m benchmarks.gpu`.

A contender's module has a generator `batches(job, on_gpu, **settings)` of `(images, labels)`, each finished on the
device before it is yielded, and `check(job, on_gpu, **settings)`, which raises if its pixels are wrong.
"""
