"""Takes a request on each line, and answers with its cost."""

import io
import json
import sys
import warnings

import pykir
from timing.meter import Meter


def answer(values, inputs, work):
    names = {name: getattr(pykir, name) for name in dir(pykir)} | values
    for name, expression in inputs.items():
        names[name] = eval(expression, names)
        repr(names[name])  # which computes what a result leaves until it is read
    meter = Meter()
    result = eval(work, names)
    if hasattr(result, "savefig"):
        result.savefig(io.BytesIO(), format="png")
    else:
        repr(result)
    return meter.report()


if __name__ == "__main__":
    warnings.simplefilter("ignore", pykir.PykirWarning)
    for line in sys.stdin:
        print(answer(**json.loads(line)), flush=True)
