"""`Draft`, which both drafting and repair return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from scrapy_beans.beans import Bean
from scrapy_beans.drafting.proposals import Proposal


@dataclass(frozen=True)
class Draft:
    """A bean that `draft` or `repair` has made, which can be written out as Python or as a rule file.

    Args:
        bean: The class.
        found: The fields that were drafted or mended, each with its evidence.
        reasons: For each field that was not found or mended, why not and what to do. The source has it as a comment.
        listings: The beans that lead to `bean`.
        starts: The URLs that the crawl begins with.

    Example:
        ```python
        from scrapy_beans import Bean, Draft, Text


        class Article(Bean, url="/wiki/{name}"):
            title: str = Text("h1")


        drafted = Draft(Article, reasons={"author": "the page does not name one."})
        assert drafted.missing == ["author"]
        assert 'title: str = Text("h1")' in drafted.python()
        assert "title: {text: h1}" in drafted.yaml()
        ```
    """

    bean: type[Bean]
    found: Mapping[str, Proposal] = field(default_factory=dict)
    reasons: Mapping[str, str] = field(default_factory=dict)
    listings: Sequence[type[Bean]] = ()
    starts: Sequence[str] = ()

    @property
    def missing(self) -> list[str]:
        """The names of the fields that were not found or mended."""
        return list(self.reasons)

    def python(self) -> str:
        """A whole module: the imports, the beans, and a spider if there are starts.

        Raises `DeclarationError` if a bean uses code that can be neither imported nor copied, such as a closure.
        """
        from scrapy_beans.drafting.source import python_module

        return python_module(self.bean, self.listings, self.starts, self.reasons)

    def yaml(self) -> str:
        """A whole rule file. Raises `DeclarationError` if a bean has what a rule file cannot hold, such as a lambda."""
        from scrapy_beans.drafting.rule_source import rule_file

        return rule_file(self.bean, self.listings, self.starts, self.reasons)
