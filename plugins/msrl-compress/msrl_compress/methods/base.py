"""What a method is."""

from collections.abc import Sequence
from typing import ClassVar

import attrs

from msrl_compress.network import Network
from msrl_core import InputError, setting


@attrs.frozen(kw_only=True)
class Method:
    """A way to compress, with its settings."""

    name: ClassVar[str]

    @property
    def stage(self) -> int:
        """0 if it changes shapes, 1 if it makes zeros, 2 if it rounds. A method undoes those of a later stage."""
        raise NotImplementedError

    @property
    def needs(self) -> str:
        """What a network must have for the method to fit, and what to do otherwise."""
        raise NotImplementedError

    def change(self, network: Network) -> bool:
        """Compress the network in place, and return whether it had anything that fits."""
        raise NotImplementedError

    def apply(self, networks: Sequence[Network]) -> list[Network]:
        """Compress each network that fits, and return those."""
        if not (changed := [network for network in networks if self.change(network)]):
            raise InputError(f"{self.name} does not fit this network: it needs {self.needs}.")
        return changed


@attrs.frozen(kw_only=True)
class Trained(Method):
    """A method that ends by training the network to give its first outputs again."""

    steps: int = setting(
        2000, "The number of fine-tuning updates, with 128 samples each. 0 skips fine-tuning.", at_least=0
    )
    learning_rate: float = setting(1e-3, "The peak learning rate of fine-tuning.", above=0)
