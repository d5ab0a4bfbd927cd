"""The C++ core, in the best instruction set that this processor has.

Set ``UNSQUARE_ISA`` to ``avx512``, ``avx2`` or ``baseline`` before the import to choose another.
"""

import os
from importlib import import_module
from importlib.util import find_spec

_supported = import_module("unsquare._cpu").instruction_sets()
INSTRUCTION_SETS = [name for name in _supported if find_spec(f"unsquare._core_{name}")]
if not INSTRUCTION_SETS:
    raise ImportError(
        f"this build of unsquare has no core for this processor, which runs {', '.join(_supported)}"
    )
INSTRUCTION_SET = os.environ.get("UNSQUARE_ISA") or INSTRUCTION_SETS[0]
if INSTRUCTION_SET not in INSTRUCTION_SETS:
    raise ImportError(
        f"UNSQUARE_ISA is {INSTRUCTION_SET!r}; on this processor, this build runs "
        + ", ".join(INSTRUCTION_SETS)
    )

_native = import_module(f"unsquare._core_{INSTRUCTION_SET}")
globals().update({name: value for name, value in vars(_native).items() if name[0] != "_"})

# Each of these is one class for each precision.
Rule = _native.Rule32 | _native.Rule64
Operator = _native.Operator32 | _native.Operator64
