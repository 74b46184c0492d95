from scanning import cases

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "a power in place": (
        """
        def f(norm, p):
            norm **= p
            dist.all_reduce(norm)
        """,
        "get_total_norm",
    ),
    "a square": (
        """
        norm = norms.square().sum()
        all_reduce(norm)
        norm ** (1 / 2)
        """,
        "float16",
    ),
}
HARMLESS = {
    "a variance": """
        variance = x.pow(2).mean()
        all_reduce(variance)
        """,
    "a power after the reduction": """
        all_reduce(norm)
        norm ** 2
        """,
    "norms of rows": """
        norms = x.norm(2, dim=1)
        norms = norms ** 2
        all_reduce(norms)
        """,
    "norms of rows, by position": """
        norms = torch.norm(x, 2, 1) ** 2
        all_reduce(norms)
        """,
    "cast to float first": """
        norm = norm.float() ** 2
        all_reduce(norm)
        """,
    "cast on an earlier line": """
        norm = grad.float().norm()
        norm = norm ** 2
        all_reduce(norm)
        """,
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP206 ") and words in found


@cases(HARMLESS)
def test_harmless(after_header, case):
    assert after_header(case) == []
