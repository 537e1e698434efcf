"""Moved to `soundpost.native`."""

from soundpost.native.kernel import Memory, kernel  # noqa: F401
from soundpost.native.lanes import *  # noqa: F403
