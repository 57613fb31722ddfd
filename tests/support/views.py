"""Small models whose integer constants stand in the calls, as in `Reshape(x, {2, -1})`."""

import re

from support.rewrites import assert_rewrites

CONSTANT = re.compile(r"\{([-\d, ]*)\}|(?<=, )(-?\d+)(?=\))")


def model_text(signature, body):
    """`{...}` is an int64 vector, and a bare last argument a scalar. Types default to float."""
    constants = []

    def hoist(match):
        entries = match[2] or match[1]
        size = "" if match[2] else f"[{len(entries.split(','))}]"
        constants.append(f"int64{size} k{len(constants)} = {{{entries}}}")
        return f"k{len(constants) - 1}"

    body = CONSTANT.sub(hoist, body)
    inputs, outputs = re.sub(r"(?<!\w)\[", "float[", signature).split("=>")
    declared = f"<{', '.join(constants)}>" if constants else ""
    return f"g ({inputs}) => ({outputs}) {declared} {{ {body} }}"


def assert_becomes(signature, body, expected, **options):
    return assert_rewrites(model_text(signature, body), expected, **options)
