"""Everything that runs on the workstation. A program starts from `train`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from soundpost_trainer.training.models import train
else:

    def __getattr__(name):
        """Loads it at its first use, so that importing the package stays quick."""
        if name != "train":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from soundpost_trainer.training.models import train

        return train


__all__ = ["train"]
