"""Loop programs as comprehensions, and those as NumPy or StableHLO. It knows nothing of ONNX.

    sources -> program -> tracing -> dataflow -> solving -> tidying -> lifted -> checking -> targets

`analysis` joins the steps that reason, and `lift` joins that to the check.
"""

from importlib.util import find_spec

from tc_onnx.errors import RunError

if not all(map(find_spec, ("islpy", "pcpp", "pycparser"))):
    raise RunError("lifting needs the extra 'lift'; in a clone, run: pip install '.[lift]'")
