from scanning import cases

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "a dict": ("SIZES = {torch.half: 2, torch.float: 4}", "compat.element_size"),
}
HARMLESS = {
    "an unknown dtype": "SIZES = {torch.half: 2, torch.float: 4, DataType.INT4: 0.5}",
    "more entries": "SIZES = {torch.half: 2, torch.float: 4, **others}",
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP204 ") and words in found


@cases(HARMLESS)
def test_harmless(after_header, case):
    assert after_header(case) == []
