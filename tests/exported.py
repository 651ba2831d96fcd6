"""Run exported models: the C through a compiler, and the ONNX through onnxruntime."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Wdouble-promotion", "-Werror"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard", "-Os"]


def compile_c_function(source: Path, optimisation: str = "-O1"):
    """A function from arrays (events, columns), in the order of the C's arguments, to the results by name."""
    header, name = source.with_suffix(".h").read_text(), source.stem
    fields = re.findall(r"^    (float|int) (\w+);", header, re.MULTILINE)
    widths = re.findall(r"const float \w+\[(\w+)\]", header)
    driver, library = source.with_name("driver.c"), source.with_suffix(".so")
    driver.write_text(
        f'#include "{source.name}"\n'
        f"void run(long events, {''.join(f'const float *x{k}, ' for k in range(len(widths)))}{name}_result *out) {{\n"
        f"  for (long i = 0; i < events; i++)\n"
        f"    {name}_predict({''.join(f'x{k} + i * {width}, ' for k, width in enumerate(widths))}out + i);\n}}\n"
    )
    subprocess.run(["cc", *STRICT, optimisation, "-shared", "-fPIC", driver, "-o", library, "-lm"], check=True)
    compiled = ctypes.CDLL(str(library))

    def run(*inputs):
        arrays = [np.ascontiguousarray(values, np.float32) for values in inputs]
        out = np.zeros(len(arrays[0]), [(field, "f4" if kind == "float" else "i4") for kind, field in fields])
        compiled.run(ctypes.c_long(len(out)), *(values.ctypes for values in (*arrays, out)))
        return {field: out[field] for _, field in fields}

    return run


def load_onnx_function(model: Path | bytes):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)

    def run(*inputs):
        arrays = {port.name: np.float32(values) for port, values in zip(session.get_inputs(), inputs, strict=True)}
        return {port.name: out for port, out in zip(session.get_outputs(), session.run(None, arrays), strict=True)}

    return run


def compute_agreement_fraction(actual, expected, tolerance=1e-3):
    """The fraction of events in which every column agrees, empty cells included."""
    assert list(actual) == list(expected)
    agree = True
    for name, values in expected.items():
        values = np.asarray(values, float)
        scale = np.median(np.abs(values[np.isfinite(values)])) if np.isfinite(values).any() else 0.0
        agree = agree & np.isclose(actual[name], values, tolerance, tolerance * scale, equal_nan=True)
    return np.mean(agree)


def measure_cortex_m4_sizes(source: Path) -> dict[str, int]:
    """Bytes of flash, static RAM and the function's stack, linked with the C library's mathematics and nothing else."""
    object_file, image = source.with_suffix(".o"), source.with_suffix(".elf")
    compiler = ["arm-none-eabi-gcc", *CORTEX_M4]
    subprocess.run([*compiler, *STRICT, "-fstack-usage", "-c", source, "-o", object_file], check=True)
    # With no system calls to link against, any use of the heap or of files fails here.
    linker_flags = ["--specs=nano.specs", "-nostartfiles", f"-Wl,--gc-sections,--entry={source.stem}_predict"]
    subprocess.run([*compiler, *linker_flags, object_file, "-o", image, "-lm"], check=True)
    text, data, bss = map(int, subprocess.check_output(["arm-none-eabi-size", image], text=True).split()[6:9])
    frames = [int(line.split("\t")[1]) for line in source.with_suffix(".su").read_text().splitlines()]
    return {"flash": text + data, "static RAM": data + bss, "stack": sum(sorted(frames)[-2:])}
