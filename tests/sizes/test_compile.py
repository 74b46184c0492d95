import pytest

from helpers import run_code
from releases import needs

TRACE = """
import torch, compat

graphs = []
def backend(graph, inputs):
    graphs.append(graph)
    return graph.forward

questions = [
    (lambda x: compat.byte_size(x), lambda n: 4 * n),
    (lambda x: compat.element_size(x), lambda n: 4),
    (lambda x: compat.numel(x), lambda n: n),
    (lambda x: 2 * compat.at_least("torch", "2.1") + compat.at_least("torch", (99, 0)),
     lambda n: 2),
    (lambda x: 2 * compat.matches("torch", "<2", policy="base") + compat.supports("torch.compile"),
     lambda n: 1),
    (lambda x: 2 * compat.at_least("pytest", "3") + compat.at_least("no-such-package", "1"),
     lambda n: 2),
    (lambda x: compat.element_size(x.dtype) + compat.element_bits(x), lambda n: 36),
    (lambda x: compat.element_size(torch.float16) + compat.element_size("bf16"), lambda n: 4),
    (lambda x: compat.dense_bytes(x) + compat.dense_bytes(x, dtype="bf16"), lambda n: 6 * n),
    (lambda x: compat.byte_size(x) + compat.numel(x) + compat.element_size(x), lambda n: 5 * n + 4),
]
for ask, expected in questions[{first}:] + questions[:{first}]:
    torch._dynamo.reset()
    graphs.clear()
    options = dict(backend=backend, fullgraph=True, dynamic=True)
    compiled = torch.compile(lambda x: x.sum() + ask({argument}), **options)
    for rows, columns in [(3, 5), (4, 7), (9, 2)]:
        answer = compiled(torch.zeros(rows, columns)).item()
        assert answer == expected(rows * columns), (answer, rows, columns)
    assert len(graphs) == 1, len(graphs)
    assert compiled(torch.nn.Parameter(torch.zeros(3, 5))).item() == expected(15)
print("traced")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "argument"),
    [
        pytest.param(0, "x", id="byte_size"),
        pytest.param(1, "x", id="element_size"),
        pytest.param(2, "x", id="numel"),
        pytest.param(3, "x", id="at_least"),
        pytest.param(0, "x * 2", id="byte_size of a computed tensor"),
        pytest.param(1, "x * 2", id="element_size of a computed tensor"),
        pytest.param(-1, "x.t()", id="together, of a view"),
    ],
)
def test_one_graph_serves_every_shape_from_the_first_call_in_the_process(first, argument):
    needs("traced sizes")
    assert run_code(TRACE.format(first=first, argument=argument)) == "traced\n"


@pytest.mark.slow
def test_a_parameter_traces_as_the_first_call_in_the_process():
    needs("traced sizes")
    script = """
        import torch, compat
        options = dict(backend="eager", fullgraph=True, dynamic=True)
        compiled = torch.compile(lambda x: x.sum() + compat.byte_size(x), **options)
        print(compiled(torch.nn.Parameter(torch.zeros(3, 5))).item())
    """
    assert run_code(script) == "60.0\n"
