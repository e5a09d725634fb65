"""A seeded sample of generated programs, and proof that the check sees a wrong engine."""

import pytest

from benchmarks.programs.checking import check
from benchmarks.programs.generator import generate
from benchmarks.programs.sampling import check_seed
from msrl_engine_mindspore.eager import EagerEngine


def test_generated_programs_compile_to_what_they_say(tmp_path):
    verdicts = {seed: check_seed(seed, tmp_path) for seed in range(20)}
    assert not {seed: verdict.detail for seed, verdict in verdicts.items() if verdict.failed}
    assert sum(verdict.outcome == "cpu" for verdict in verdicts.values()) >= 10  # eager would pass trivially
    assert sum(verdict.decided for verdict in verdicts.values()) >= 20


class Skewed(EagerEngine):
    def __init__(self, position):
        super().__init__()
        self.position = position

    def compile(self, cell):
        call = super().compile(cell)

        def skewed(*inputs):
            results = list(call(*inputs))
            results[self.position] = (results[self.position] == 0).astype(results[self.position].dtype)
            return results

        return skewed


@pytest.mark.parametrize(("position", "named"), [(0, "output 0"), (-1, "the gradient of")])
def test_a_wrong_output_or_gradient_is_a_failure(tmp_path, position, named):
    program = next(program for program in map(generate, range(20)) if "forward(x * 1" in program.source)
    verdict = check(program, Skewed(position), tmp_path / "skewed.py", 0)
    assert verdict.outcome == "differs" and named in verdict.detail


def test_a_seed_gives_one_program():
    assert generate(3).source == generate(3).source != generate(4).source
