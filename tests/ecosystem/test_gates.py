import pytest

from helpers import run_code

PINNED = {
    "deepspeed": "0.20.3",
    "megatron.core": "0.16.1",
    "Megatron-Core": "0.16.1",
    "optimum.quanto": "0.2.7",
    "torchao": "0.18.0",
    "transformers": "5.27.1",
}


@pytest.mark.parametrize("name", PINNED)
def test_a_gate_imports_nothing(name):
    code = f"""
        import sys, compat
        print(compat.matches({name!r}, "=={PINNED[name]}"), compat.detect("yaml").distribution)
        print({{"torch", "yaml", {name.split(".")[0]!r}}} & set(sys.modules))
    """
    assert run_code(code) == "True pyyaml\nset()\n"
