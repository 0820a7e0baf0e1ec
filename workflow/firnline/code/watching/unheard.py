"""What the watch does itself raises audit events too. It does not listen to those."""

import threading

inside = threading.local()


class Unheard:
    def __enter__(self) -> None:
        self._before, inside.busy = getattr(inside, "busy", False), True

    def __exit__(self, *_: object) -> None:
        inside.busy = self._before
