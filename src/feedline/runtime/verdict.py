"""What limits a run, and what to try. It is a function of numbers alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from feedline.runtime.costs import Kind
from feedline.runtime.options import Options

Limit = Literal["storage", "decoding", "operator", "consumer", "overhead"]
Trait = Literal["python", "dataset", "remote", "cached", "can_draft", "precedes_resize", "on_gpu", "video"]
_NOTICEABLE = 0.1
"""The part of its time that a consumer must lose, for loading to be the limit."""
_BUSY = 0.6
"""Workers that are less busy than this lack work, rather than company."""
_MOST_ADVICE = 3
_LARGER = "Try a larger batch_size."


class Cost(NamedTuple):
    kind: Kind
    name: str
    where: str
    seconds: float
    traits: frozenset[Trait] = frozenset()


@dataclass(frozen=True)
class Run:
    options: Options
    threads: int
    seconds: float
    """By the clock on the wall, as are the next three, which the consumer lost."""
    waiting: float
    feeding: float = 0.0
    """In external sources."""
    ordering: float = 0.0
    """In choosing samples and starting jobs."""
    costs: Sequence[Cost] = ()
    """The workers' time."""
    slow_decoding: float = 0.0
    """Of the costs of decoding, what the libraries took."""
    sources: str = ""
    """Where the external ones are defined."""
    cores: int = 0
    """That this process may use."""
    is_on_ray: bool = False
    is_direct: bool = False
    """Whether callers bring their batches, so that none is made ahead. Their waits then overlap."""


class Verdict(NamedTuple):
    limit: Limit | None
    text: str


TOO_EARLY = Verdict(None, "Too few batches have been taken to say what limits the run.")


def judge(run: Run) -> Verdict:
    lost = min((run.waiting + run.feeding + run.ordering) / run.seconds, 1)
    waits = f"the consumer waits {lost:.0%} of the time"
    if lost < _NOTICEABLE:
        advice = "Faster loading would gain no more than that; try speeding up the step."
        return Verdict("consumer", f"The consumer limits the run: it waits only {lost:.0%} of the time. {advice}")
    work, own = sum(cost.seconds for cost in run.costs), max(run.feeding, run.ordering)
    # The workers go on while the consumer's thread feeds them, so they may be slower than its waits show.
    if run.waiting < own and (run.waiting < _NOTICEABLE * run.seconds or work / run.threads < own):
        if run.feeding >= run.ordering:
            advice = "having it give paths or encoded bytes, and leaving the work to operators or fn.readers.dataset"
            return Verdict(
                "operator",
                f"fn.external_source at {run.sources} limits the run: it takes {run.feeding / run.seconds:.0%} of the "
                f"time, on the consumer's thread. Try {advice}.",
            )
        return Verdict("overhead", f"Choosing samples and starting batches limits the run: {waits}. {_LARGER}")
    if work <= 0:
        return Verdict("overhead", f"Handing out batches limits the run: {waits}. {_LARGER}")
    cost = _greatest(run.costs)
    named, advice = f"fn.{cost.name} at {cost.where}", "; or ".join(list(_advice(run, cost))[:_MOST_ADVICE])
    subject = {"storage": f"Storage ({named})", "decoding": f"Decoding ({named})", "operator": named}[cost.kind]
    share = f"it takes {cost.seconds / work:.0%} of the workers' time"
    return Verdict(cost.kind, f"{subject} limits the run: {share}, and {waits}. Try {advice}.")


def _greatest(costs: Sequence[Cost]) -> Cost:
    """All storage counts as one, as does all decoding, under the name of its largest part."""
    merged: dict[object, Cost] = {}
    for cost in sorted(costs, key=lambda cost: -cost.seconds):
        key = cost if cost.kind == "operator" else cost.kind
        merged[key] = merged[key]._replace(seconds=merged[key].seconds + cost.seconds) if key in merged else cost
    return max(merged.values(), key=lambda cost: cost.seconds)


def _advice(run: Run, cost: Cost) -> Iterator[str]:
    """The most promising first."""
    if run.options.prefetch_queue_depth == 0 and not run.is_direct:
        yield "prefetch_queue_depth=2, so that batches are made ahead"
    if cost.kind == "storage":
        yield from _for_storage(run, cost)
        return
    if cost.kind == "decoding":
        yield from _for_decoding(run, cost)
    else:
        yield from _for_operator(run, cost)
    yield from _more_hands(run, cost)


def _deeper(run: Run, purpose: str) -> Iterator[str]:
    if (depth := run.options.prefetch_queue_depth) and not run.is_direct:
        yield f"a prefetch_queue_depth above {depth}, {purpose}"


def _for_storage(run: Run, cost: Cost) -> Iterator[str]:
    cache, is_remote = run.options.cache, "remote" in cost.traits
    if is_remote:
        yield from _deeper(run, "for more requests at once")
    if "cached" not in cost.traits:
        yield "a reader in its place, since only readers have a cache"
    elif cache == "encoded":
        yield "a cache_bytes that holds all the data, for the epochs after the first"
    elif not is_remote:
        yield 'cache="encoded", so that later epochs read from memory'
    elif cache == "none":
        yield 'cache="index", which keeps a copy on the local disk'
    else:
        yield "a remote_cache_bytes that holds all the data, for the epochs after the first"
    yield "a store nearer to this machine" if is_remote else "a faster disk"


def _for_decoding(run: Run, cost: Cost) -> Iterator[str]:
    if run.slow_decoding > cost.seconds / 2:
        yield "converting the files that took the slow decoder to baseline JPEG"
    elif "video" in cost.traits:
        yield "a copy of the videos that is smaller, or has more key frames"
    elif "can_draft" in cost.traits:
        yield "draft=True on the decoder, if images are shrunk to half or less"
    if run.options.cache == "decoded":
        yield "a cache_bytes that holds all the pixels, for the epochs after the first"
    elif "cached" in cost.traits:
        yield 'cache="decoded", if the pixels fit in memory'


def _for_operator(run: Run, cost: Cost) -> Iterator[str]:
    if "python" in cost.traits:
        yield "built-in operators or feedline.custom in its place, which run without the GIL"
    elif "dataset" in cost.traits:
        yield "having the data set give encoded bytes, and leaving the work to operators"
    elif not run.options.fuse:
        yield "fuse=True"
    if "precedes_resize" in cost.traits:
        yield "resizing before it, if that shrinks the images"


def _more_hands(run: Run, cost: Cost) -> Iterator[str]:
    holds_gil = not cost.traits.isdisjoint({"python", "dataset"})
    are_idle = sum(each.seconds for each in run.costs) < _BUSY * run.threads * run.seconds
    if run.is_direct:
        yield "more processes" if holds_gil else "larger calls, or more of them at once" if are_idle else "more cores"
    elif are_idle and run.options.prefetch_queue_depth:
        yield from _deeper(run, "since the workers are often idle")
    elif run.is_on_ray:
        yield "a larger num_workers"
    elif run.threads < run.cores:
        yield f"num_threads={run.cores}" + (", if it releases the GIL" if holds_gil else "")
    elif "on_gpu" in cost.traits:
        yield "more cores"
    else:
        yield (
            "more processes, with feedline.plugin.ray" if holds_gil else "more cores, here or with feedline.plugin.ray"
        )
