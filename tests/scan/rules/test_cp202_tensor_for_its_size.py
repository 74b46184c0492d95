from scanning import cases

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "an empty tensor": ("torch.empty((), dtype=d).element_size()", "compat.element_size"),
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP202 ") and words in found
