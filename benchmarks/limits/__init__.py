"""Feedline alone, against its stated limits. A check takes a folder of pictures and returns figures by name.

Every measurement runs in a fresh process, through `launch.call`.
"""

Figures = dict[str, str]
