from scanning import cases

# The gate, its range, and what is said of it.
SETTLED = {
    "at_least": ("compat.at_least('torch', '2.1')", "torch>=2.1", "always true"),
    "supports": ("compat.supports('torch.compile')", "torch>=2.1", "always true"),
    "a marker": ("pytest.mark.requires(torch='>=1.8')", "torch>=2.1", "always true"),
    "below": ("V(torch.__version__) < V('1.12')", "torch>=2.1", "always false"),
    "a helper": ("torch_version_ge(2, 5)", "torch>=2.1,<2.5", "always false"),
    "a faulty bound": ("V(torch.__version__) <= V('1.12')", "torch>=2.1", "always false"),
    "a faulty prefix": ("torch.__version__.startswith('1.1')", "torch>=2.1", "always false"),
    "parts": ("major >= 2 and minor >= 1", "torch>=2.1,<3", "always true"),
    "parts that err outside": (
        "major >= 2 and minor >= 4",
        "torch>=2.1,<3",
        "wrong only outside torch>=2.1,<3",
    ),
    "text that errs outside": (
        "str(torch.__version__) >= '2.4'",
        "torch>=2.1,<2.10",
        "wrong only outside",
    ),
}
OPEN = {
    "a patch": "compat.at_least('torch', '2.1.1')",
    "a future minor": "compat.at_least('torch', '2.40')",
    "a future major": "compat.matches('torch', '<7')",
    "a demand": "compat.require('torch', '>=2.1')",
}
STILL_FAULTS = {"parts": "major >= 2 and minor >= 4", "a label": "torch.__version__ > '2.4.0'"}
START = "import compat, pytest\nPARTS\n"


@cases(SETTLED)
def test_a_gate_that_the_range_settles(after_header, case):
    gate, spec, said = case
    [found] = after_header(START + gate, spec)
    assert found.startswith("CP303") and said in found


@cases(OPEN)
def test_a_gate_that_it_does_not_settle(after_header, case):
    assert after_header(START + case, "torch>=2.1") == []


@cases(STILL_FAULTS)
def test_a_fault_inside_the_range_stays_one(after_header, case):
    assert after_header(START + case, "torch>=2.1")[0].startswith("CP10")
