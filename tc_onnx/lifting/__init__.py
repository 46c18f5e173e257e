"""Loop programs as comprehensions, and those as NumPy or StableHLO. It knows nothing of ONNX.

sources -> program -> analysis -> tidying -> lifted -> checking -> targets
"""

from importlib.util import find_spec

from tc_onnx.errors import RunError

if not all(map(find_spec, ("islpy", "pcpp", "pycparser"))):
    raise RunError("lifting needs the extra 'lift'; in a clone, run: pip install '.[lift]'")
