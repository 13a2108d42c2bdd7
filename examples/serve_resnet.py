"""Classify images over HTTP with a pretrained ResNet, on aiohttp, batching the requests that come together.

curl --data-binary @cat.jpg http://127.0.0.1:8000/classify
"""

import argparse
import asyncio
import contextlib
import math

import timm
import torch
from aiohttp import web

from feedline import ItemError, fn, pipeline_def, types

FILTERS = {"bilinear": types.INTERP_LINEAR, "bicubic": types.INTERP_CUBIC}


def transform(files, config):
    """The model's own evaluation transform. A reader's files can go through the same function."""
    size = config["input_size"][-1]
    images = fn.resize(
        fn.decoders.image(files),
        resize_shorter=math.floor(size / config["crop_pct"]),
        interp_type=FILTERS[config["interpolation"]],
    )
    mean, std = ([255 * value for value in config[name]] for name in ("mean", "std"))
    return fn.crop_mirror_normalize(images, crop=size, mean=mean, std=std)


@pipeline_def
def preprocessing(config, max_pixels):
    def small_enough(file, shape):  # a small file can state a huge picture
        if shape[0] * shape[1] > max_pixels:
            raise ValueError(f"it has more than {max_pixels} pixels")
        return file

    as_bytes = {"dtype": types.UINT8, "shape": (None,)}
    files = fn.external_source(name="files", **as_bytes)
    return transform(fn.python_function(files, fn.peek_image_shape(files), function=small_enough, **as_bytes), config)


class Classifier:
    def __init__(self, model_name, max_batch, max_pixels):
        self.model = timm.create_model(model_name, pretrained=True).eval()
        self.pipe = preprocessing(self.model.pretrained_cfg, max_pixels, batch_size=max_batch)
        self.names = timm.data.ImageNetInfo()
        self([b"P6 1 1 255 rgb"])  # the first batch loads the kernels

    def __call__(self, bodies):
        """An answer or an `ItemError` for each."""
        return self.pipe.run_each(files=bodies).map(self.classify)

    @torch.inference_mode()
    def classify(self, images):
        scores, labels = self.model(torch.from_numpy(images)).softmax(1).max(1)
        return [
            {"label": label, "name": self.names.index_to_description(label), "score": score, "batch_size": len(images)}
            for label, score in zip(labels.tolist(), scores.tolist(), strict=True)
        ]


class Batcher:
    """Requests gather while the model is busy, or for `delay` seconds if it is idle."""

    def __init__(self, function, max_batch, delay, max_waiting):
        self.function, self.max_batch, self.delay = function, max_batch, delay
        self.queue = asyncio.Queue(max_waiting)

    async def ask(self, body):
        answer = asyncio.get_running_loop().create_future()
        self.queue.put_nowait((body, answer))
        return await answer

    async def next_batch(self):
        batch = [await self.queue.get()]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.delay):
                while len(batch) < self.max_batch:
                    batch.append(await self.queue.get())
        return zip(*batch, strict=True)

    async def work(self):
        while True:
            bodies, futures = await self.next_batch()
            try:
                answers = await asyncio.to_thread(self.function, bodies)
            except Exception as error:  # these requests get status 500, and later ones are still served
                answers = [error] * len(futures)
            for future, answer in zip(futures, answers, strict=True):
                if not future.cancelled():
                    (future.set_exception if isinstance(answer, Exception) else future.set_result)(answer)


def application(batcher, max_bytes):
    async def classify(request):
        try:
            return web.json_response(await batcher.ask(await request.read()))
        except ItemError as error:  # its last line has the cause, without this server's paths
            return web.json_response({"error": error.reason.splitlines()[-1].strip()}, status=400)
        except asyncio.QueueFull:
            return web.json_response({"error": "too many requests are waiting"}, status=503)

    async def working(_):
        task = asyncio.create_task(batcher.work())
        yield
        task.cancel()

    app = web.Application(client_max_size=max_bytes)  # `read` counts what arrives, so this holds for chunks too
    app.router.add_post("/classify", classify)
    app.cleanup_ctx.append(working)
    return app


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1", help="there is no authentication, so others need a proxy")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one")
    parser.add_argument("--model", default="hf-hub:timm/resnet50.a1_in1k", help="any of timm's for ImageNet-1k")
    parser.add_argument("--max-batch", type=int, default=16)
    parser.add_argument("--delay-ms", type=float, default=2, help="how long a request waits for others")
    parser.add_argument("--max-waiting", type=int, default=128, help="further requests get status 503")
    parser.add_argument("--max-bytes", type=int, default=8 << 20, help="a larger request gets status 413")
    parser.add_argument("--max-pixels", type=int, default=50_000_000)
    arguments = parser.parse_args()

    classifier = Classifier(arguments.model, arguments.max_batch, arguments.max_pixels)
    batcher = Batcher(classifier, arguments.max_batch, arguments.delay_ms / 1000, arguments.max_waiting)
    web.run_app(application(batcher, arguments.max_bytes), host=arguments.host, port=arguments.port)


if __name__ == "__main__":
    main()
