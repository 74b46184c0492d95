CODE = "torch.cuda.amp.GradScaler()"


def test_a_deprecated_name_is_a_suggestion(findings):
    [found] = findings(CODE, "--suggest")
    assert found.startswith("CP306 torch.cuda.amp.GradScaler is deprecated from 2.4")
    assert findings(CODE) == []


def test_not_where_no_allowed_release_has_deprecated_it(findings):
    assert findings(CODE, "--suggest", requires="torch>=2.1,<2.3") == []
    assert findings(f"torch.__version__ < '2.3' and {CODE}", "--select", "CP306") == []
