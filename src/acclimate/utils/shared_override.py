"""Temporary changes to process-wide settings, which belong to the host program."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack


class SharedOverride:
    """A context manager that overrides a process-wide setting for as long as any thread is inside it.

    The first thread to enter applies the override, and the last to leave restores the setting.

    Args:
        create_context: Returns a context manager that applies the override and restores the previous settings.
    """

    def __init__(self, create_context: Callable[[], AbstractContextManager[None]]) -> None:
        self._create_context = create_context
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._user_count = 0

    def __enter__(self) -> None:
        """Count this caller, and apply the override if no other caller is inside the context."""
        with self._lock:
            if not self._user_count:
                self._stack.enter_context(self._create_context())
            self._user_count += 1

    def __exit__(self, *exception: object) -> None:
        """Stop counting this caller, and restore the previous settings if it was the last one inside the context."""
        with self._lock:
            self._user_count -= 1
            if not self._user_count:
                self._stack.close()
