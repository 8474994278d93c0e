"""Reads `[MODULE.FUNCTION, ARGUMENT, ...]` as JSON, calls that function of this package, and prints its result."""

import importlib
import json
import random
import sys

import torch
import transformers

random.seed(0)
torch.manual_seed(0)
job, *arguments = json.load(sys.stdin)
module, function = job.split(".")
result = getattr(importlib.import_module(f"{__package__}.{module}"), function)(*arguments)
versions = f"PyTorch {torch.__version__.partition('+')[0]}, transformers {transformers.__version__}"
print(json.dumps({"result": result, "versions": versions}))
