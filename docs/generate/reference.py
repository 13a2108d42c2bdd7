"""Each operator's signature, docstring and limits."""

import enum
import inspect
import typing

from docs.generate.catalogue import NOTICE, anchor, by_topic
from feedline.graph.arguments import Limits, notes_of

_INTRODUCTION = """\
# Reference

Every operator of `feedline.fn`. [Operators](operators.md) and [Augmenting](augmenting.md) say how they work together,
and the [gallery](gallery.md) shows them.

- Arguments before a lone `*` may be given by position. Sizes are (height, width), and one number stands for both.
- Those listed under "Per sample" take a constant or [a node](operators.md#per-sample-arguments).
- `None` leaves any argument at its default. Names in capitals are in `feedline.types`.
- `p` is [the chance](augmenting.md#applying-an-operator-sometimes) that a sample is changed. An operator with a `seed`
  ignores the pipeline's.
- Readers also take the [order arguments](order.md), and have [a page of their own](readers.md)."""
_WIDTH = 100


def _value(value):
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, tuple):
        return f"({', '.join(map(_value, value))}{',' * (len(value) == 1)})"
    return f"{value:g}" if isinstance(value, float) else repr(value).replace("'", '"')


def _signature(name, parts):
    words = []
    for part in parts:
        if part.kind is part.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {part.VAR_POSITIONAL: "*", part.VAR_KEYWORD: "**"}.get(part.kind, "")
        words.append(stars + part.name + ("" if part.default is part.empty else f"={_value(part.default)}"))
    lines = [f"fn.{name}("]
    for word in words:
        if len(lines[-1] + word) > _WIDTH:
            lines.append("    ")
        lines[-1] += f"{word}, "
    return "\n".join(line.rstrip() for line in lines).removesuffix(",") + ")"


def _notes(part):
    """Through `| None` too."""
    members = [part.annotation, *typing.get_args(part.annotation)]
    return next(filter(None, (notes_of(part.replace(annotation=member)) for member in members)), ())


def _limits(function):
    """By argument. An operator that is wrapped by hand leaves them to the function that describes its stages."""
    named = inspect.getclosurevars(inspect.unwrap(function)).globals
    helpers = [each for name, each in named.items() if name.startswith("_") and inspect.isfunction(each)]
    return {
        part.name: note
        for each in (*helpers, function)
        for part in inspect.signature(each, eval_str=True).parameters.values()
        for note in _notes(part)
        if isinstance(note, Limits)
    }


def _per_sample(part, limits):
    facts = [f"1 or {limits.count} numbers"] * ((limits.count or 1) > 1) + ["whole"] * limits.whole
    if "number" in str(limits) and part.name != "p":
        facts.append(str(limits).partition("number")[2].lstrip(", "))
    return f"`{part.name}`" + (f" ({', '.join(facts)})" if facts else "")


def _choices(part):
    return f"`{part.name}` is one of {', '.join(f'`{_value(each)}`' for each in typing.get_args(part.annotation))}."


def _entry(name, function):
    parts = list(inspect.signature(function, eval_str=True).parameters.values())
    paragraphs = [f"### {name}", f"```text\n{_signature(name, parts)}\n```", inspect.getdoc(function)]
    paragraphs += [_choices(part) for part in parts if typing.get_origin(part.annotation) is typing.Literal]
    if varying := [part for part in parts if part.name == "p" or "per sample" in _notes(part)]:
        limits = _limits(function)
        entries = (_per_sample(part, limits.get(part.name, Limits())) for part in varying)
        paragraphs.append(f"Per sample: {', '.join(entries)}.")
    return "\n\n".join(paragraphs)


def page():
    topics = by_topic()
    rows = [
        f"| [{topic}]({anchor(topic)}) | {', '.join(f'[{name}]({anchor(name)})' for name in members)} |"
        for topic, members in topics.items()
    ]
    blocks = [NOTICE, _INTRODUCTION, "\n".join(["| Topic | Operators |", "|---|---|", *rows])]
    for topic, members in topics.items():
        blocks += [f"## {topic}", *(_entry(name, function) for name, function in members.items())]
    return "\n\n".join(blocks) + "\n"
