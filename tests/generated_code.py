"""A fixture that runs generated code."""

import ctypes
import math
import shutil
import subprocess
from itertools import count

import numpy as np
import pytest
import sympy

import symbayes as sb

SERIAL = count()


@pytest.fixture
def run(tmp_path):
    """Runs the emitted code at one point, and gives floats. Outside the conditions it gives NaN in every language."""

    def in_c(source, values, outputs):
        if not shutil.which("cc"):
            pytest.skip("there is no C compiler")
        library = tmp_path / f"answer{next(SERIAL)}.so"
        flags = ["-std=c99", "-Wall", "-Werror", "-pedantic", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, "-x", "c", "-", "-o", library, "-lm"], input=source.encode(), check=True)
        function, arguments = ctypes.CDLL(str(library)).answer, []
        function.restype = ctypes.c_double
        for value in (np.array(value, dtype=float) for value in values):
            listed = (ctypes.c_double * value.size)(*value.flat), *map(ctypes.c_size_t, value.shape)
            arguments += listed if value.ndim else [ctypes.c_double(value)]
        if not outputs:
            return function(*arguments)
        function(*arguments, out := (ctypes.c_double * outputs)())
        return list(out)

    def running(answer, language, **values):
        source = sb.code(answer, language, arguments=values)
        assert "symbayes" not in source and "sympy" not in source
        if language == "c":
            return in_c(source, values.values(), len(answer) if isinstance(answer, sympy.Tuple) else 0)
        exec(source, namespace := {})
        try:
            result = namespace["answer"](*values.values())
        except ValueError:
            return math.nan
        return np.array(result.tolist() if hasattr(result, "tolist") else result, dtype=float).squeeze()

    return running
