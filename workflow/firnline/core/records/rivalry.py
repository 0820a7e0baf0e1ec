"""How a run is compared with others. It is no part of a key, so it travels in the request."""

from typing import Self

from firnline.core.records.models import Record, Request


class Rivalry(Record):
    task: list[str] | None = None
    average_over: list[str] | None = None
    first_case: str | None = None

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls.model_validate(dict(request).get("rivalry", {}))

    def placed_in(self, request: Request) -> Request:
        if self == Rivalry.of(request):
            return request
        return request.model_copy(update={"rivalry": self.model_dump(exclude_none=True)})
