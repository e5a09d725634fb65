"""The contract of a buffer, as tests."""

from typing import Any

import numpy as np
import pytest

from msrl_core.core import Buffer
from msrl_core.errors import InputError

_SHAPES, _TYPES = [(3,), (), (2, 2)], [np.float32, np.int32, np.uint8]


def _element(number: int) -> list[Any]:
    return [np.full(3, number, np.float32), np.int32(number), np.full((2, 2), number, np.uint8)]


class BufferSuite:
    """Conformance tests for a buffer. Subclass it under a name that begins with `Test`, and set `buffer`."""

    buffer: type[Buffer]

    def filled(self, count: int, seed: int = 0) -> Buffer:
        """Return a buffer with capacity 8 and batches of 4, after the elements numbered below `count`."""
        buffer = self.buffer.from_config(4, 8, _SHAPES, _TYPES, seed=seed)
        for number in range(count):
            buffer.insert(_element(number))
        return buffer

    def drawn(self, buffer: Buffer, batches: int = 50) -> list[int]:
        """Return the numbers of the elements in some batches, having checked that their fields belong together."""
        numbers = []
        for _ in range(batches):
            vectors, scalars, squares = buffer.sample()[-3:]
            assert (vectors.shape, scalars.shape, squares.shape) == ((4, 3), (4,), (4, 2, 2))
            assert (scalars == vectors.T).all() and (scalars == squares.T).all(), "fields of different elements"
            numbers += scalars.tolist()
        return numbers

    @pytest.mark.parametrize("count", [1, 5, 8, 11, 16])
    def test_holds_and_samples_exactly_the_newest(self, count: int) -> None:
        buffer, newest = self.filled(count), list(range(count))[-8:]
        assert (buffer.size(), buffer.full()) == (len(newest), count >= 8)
        assert [buffer.get_item(index)[1] for index in range(-len(newest), len(newest))] == newest * 2
        assert sorted(set(self.drawn(buffer))) == newest

    def test_reset_after_wrapping_forgets_everything(self) -> None:
        buffer = self.filled(11)
        self.drawn(buffer, 1)
        buffer.reset()
        buffer.insert(_element(42))
        assert (buffer.size(), int(buffer.get_item(0)[1]), set(self.drawn(buffer))) == (1, 42, {42})

    def test_keeps_and_returns_copies(self) -> None:
        buffer, element = self.filled(0), _element(1)
        buffer.insert(element)
        element[0][...] = buffer.get_item(0)[0][...] = buffer.sample()[-3][...] = 9
        assert buffer.get_item(0)[0].tolist() == [1, 1, 1]

    def test_the_seed_decides_the_batches(self) -> None:
        buffers = [self.filled(7, seed) for seed in (1, 1, 2)]
        first, again, other = map(self.drawn, buffers)
        assert first == again != other

    def test_bound_calls_match_the_checked_ones(self) -> None:
        checked, bound = self.filled(12), self.filled(0)
        rows, batch = bound.allocate(3), bound.allocate(4)
        write, read = bound.writer(rows), bound.reader(batch)
        for start in range(0, 12, 3):
            for field in rows:
                field.T[...] = np.arange(start, start + 3)
            write()
        bound.draw()
        read()
        for expected, got in zip(checked.sample()[-3:], batch, strict=True):
            np.testing.assert_array_equal(got, expected)

    @pytest.mark.parametrize("count", [5, 11])
    def test_a_restored_buffer_goes_on_identically(self, count: int) -> None:
        original, restored = self.filled(count), self.filled(2, seed=9)
        self.drawn(original, 3)
        restored.restore_state({name: array.copy() for name, array in original.save_state().items()})
        for buffer in (original, restored):
            buffer.insert(_element(99))
        assert self.drawn(restored) == self.drawn(original)

    @pytest.mark.parametrize(
        "element", [_element(7)[:2], [np.zeros(2), *_element(7)[1:]], [np.zeros(3), 0.5, _element(7)[2]]]
    )
    def test_a_wrong_element_is_refused_and_changes_nothing(self, element: list[Any]) -> None:
        buffer = self.filled(8)
        with pytest.raises(InputError):
            buffer.insert(element)
        assert set(self.drawn(buffer)) == set(range(8))

    def test_reading_what_is_not_there_is_an_error(self) -> None:
        with pytest.raises(InputError):
            self.filled(0).sample()
        for index in (3, -4):
            with pytest.raises(IndexError):
                self.filled(3).get_item(index)

    def test_more_than_fits_in_memory_is_refused(self) -> None:
        with pytest.raises(InputError, match="GiB"):
            self.buffer.from_config(4, 2**44, _SHAPES, _TYPES, seed=0)
