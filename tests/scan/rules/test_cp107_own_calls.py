from scanning import cases, faults

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "a float bound": (
        """
        import compat
        compat.at_least('torch', 2.10)
        """,
        "is a float",
    ),
    "an unknown feature": (
        """
        import compat
        compat.supports('torch.fsdp2')
        """,
        "unknown feature",
    ),
    "a bad specifier": (
        """
        from compat import matches
        matches('torch', spec='2.1')
        """,
        "not a version specifier",
    ),
    "a misspelt framework": (
        """
        import compat
        compat.at_least('pytorch', '2.1')
        """,
        "Did you mean 'torch'",
    ),
    "an ambiguous dtype": (
        """
        import compat
        compat.element_size('float')
        """,
        "depends on the framework",
    ),
    "an unknown mode": (
        """
        import compat
        compat.total_bytes(m, unknown='skip')
        """,
        "raise, ignore, walk",
    ),
    "an unknown keyword": (
        """
        import compat
        compat.clip_grad_norm_(m, 1, groups=g)
        """,
        "groups",
    ),
    "a negative limit": (
        """
        import compat
        compat.clip_grad_norm_(m, -1)
        """,
        "zero or more",
    ),
    "an override": (
        """
        import compat.testing
        compat.testing.override_version('torch', 2.1)
        """,
        "string",
    ),
}
HARMLESS = {
    "arguments that are not literal": """
        import compat
        compat.at_least(name, bound), compat.element_size('fp8'), compat.mine(1.10)
        """,
    "inside pytest.raises": """
        import compat
        with pytest.raises(TypeError):
            compat.at_least('torch', 2.1)
        """,
    "the project's own compat": """
        from . import compat
        compat.supports('anything')
        """,
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP107 ") and words in found


@cases(HARMLESS)
def test_harmless(after_header, case):
    assert faults(after_header(case)) == []
