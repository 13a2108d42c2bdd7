"""Moving a value between the host and the GPU."""

from feedline.graph.node import Node, checked_node
from feedline.graph.params import lazily
from feedline.graph.pictures import LayoutOp
from feedline.graph.tracing import image_operator


@image_operator
def copy(data: Node) -> Node:
    """The same value, on this call's `device`. `node.gpu()` and `node.cpu()` stand for it."""
    if checked_node(data).spec.layout and data.spec.picture_layout:  # annotations can be followed through this
        return LayoutOp(data, data.spec.layout).outputs[0]
    node = lazily(data.spec, lambda _, value: value, data)
    node.stated_size = data.stated_size
    return node
