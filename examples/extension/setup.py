"""Build with `pip install --no-build-isolation .`, so that the installed torch is the one used."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

import compat.build

version = compat.detect("torch").version
with open("tensor_sizes/_built.py", "w") as file:
    file.write(f"TORCH = {str(version)!r}\n")

extension = CppExtension(
    "tensor_sizes._native",
    ["native.cpp"],
    include_dirs=[compat.build.include_dir()],
    define_macros=compat.build.define_macros(),
)
setup(
    name="tensor-sizes",
    version="1.0",
    packages=["tensor_sizes"],
    ext_modules=[extension],
    cmdclass={"build_ext": BuildExtension},
)
