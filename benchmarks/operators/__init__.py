"""Each image operator alone, on one thread, beside the libraries that have it.

A library's module has `OPERATORS`, by Feedline's names, and `runners(name, batch)`, which gives a function for each way
of applying it to every picture of a batch. The fastest way counts.
"""
