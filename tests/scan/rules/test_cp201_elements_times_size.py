from scanning import cases

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "numel times element_size": ("t.numel() * t.element_size()", "sparse"),
    "the other way round": ("a.b.element_size() * a.b.nelement()", "compat.byte_size"),
}
HARMLESS = {
    "two tensors": "a.numel() * b.element_size()",
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP201 ") and words in found


@cases(HARMLESS)
def test_harmless(after_header, case):
    assert after_header(case) == []
