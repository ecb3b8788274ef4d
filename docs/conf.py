"""Sphinx's settings for `make docs`.

The pages are plain Markdown, so that they also read well in the repository. The source folder is the repository's root,
which lets them link to the changelog and the example project.
"""

import re
import textwrap
from pathlib import Path

from pygments.lexers import TextLexer

project = html_title = "scrapy-beans"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "docs/index"
include_patterns = ["docs/**.md", "CHANGELOG.md", "example_project/README.md"]
exclude_patterns = [".*", "build"]

myst_heading_anchors = 4
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

html_theme = "furo"  # It uses the system's fonts, and loads nothing from other hosts.
html_copy_source = False
html_show_copyright = False
html_show_search_summary = False  # Summaries need a web server, and the site is also opened from disk.


def add_navigation(app, name, source):
    """Make the sidebar from the index: each `##` section is a group of the pages that it links to."""
    if name != root_doc:
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        pages = "\n".join(re.findall(r"\]\(([^)#]+)\.md\)", section))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


MARKDOWN = re.compile(
    r"^(?P<indent> *)```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$"
    r"|(?P<table>^\|.*\n\|[-| :]+(?:\n\|.*)+)"
    r"|(?<!`)`(?P<inline>[^`]+)`(?!`)(?=(?P<suffix>[\w(\[=])?)",
    re.MULTILINE,
)


def to_rst(match):
    if match["inline"]:
        return f"``{match['inline']}``" + ("\\ " if match["suffix"] else "")
    if match["table"]:
        header, _, *body = match["table"].splitlines()
        rows = ("\n     -".join(re.split(r"(?<!\\)\|", row)[1:-1]).replace("\\|", "|") for row in (header, *body))
        cells = "".join(f"   * -{MARKDOWN.sub(to_rst, row)}\n" for row in rows)
        return f".. list-table::\n   :header-rows: 1\n\n{cells}"
    code = textwrap.indent(match["code"], "    ")
    return f"\n{match['indent']}.. code-block:: {match['language'] or 'text'}\n\n{code}"


def convert_docstring(app, what, name, obj, options, lines):
    """Rewrite a docstring's Markdown code and tables as the reStructuredText that autodoc expects."""
    lines[:] = MARKDOWN.sub(to_rst, "\n".join(lines)).split("\n")


def add_front_page(app, error):
    if error is None:
        redirect = f'<!doctype html><meta http-equiv="refresh" content="0; url={root_doc}.html">\n'
        Path(app.outdir, "index.html").write_text(redirect, encoding="utf-8")


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", add_navigation)
    app.connect("autodoc-process-docstring", convert_docstring, priority=400)  # Before Napoleon reads the sections.
    app.connect("build-finished", add_front_page)
