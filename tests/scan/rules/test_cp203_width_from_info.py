from scanning import cases

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "finfo": ("torch.finfo(d).bits // 8", "complex"),
    "iinfo times a count": ("count * torch.iinfo(d).bits // 8", "iinfo"),
}
HARMLESS = {
    "a test of the bits": "torch.finfo(d).bits < 32",
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP203 ") and words in found


@cases(HARMLESS)
def test_harmless(after_header, case):
    assert after_header(case) == []
