"""A case for every operator. One that changes images has a `Change`, and any other a `Case`."""

from tests.fn.cases import annotations, colour, effects, filters, framing, mixing, policies, values, warps

CASES = annotations.CASES | framing.CASES | values.CASES
CHANGES = {
    name: change
    for topic in (colour, effects, filters, framing, mixing, policies, warps)
    for name, change in topic.CHANGES.items()
}
