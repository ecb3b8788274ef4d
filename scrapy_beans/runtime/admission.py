"""Whether the crawl may begin, for a part that must finish something first."""

import asyncio


class StartBarrier(asyncio.Event):
    """Set, unless a component cleared it as it was built. Until then the frontier is neither read nor written."""

    refusal: str | None = None
    """Why it will never be set."""

    def __init__(self) -> None:
        super().__init__()
        self.set()
