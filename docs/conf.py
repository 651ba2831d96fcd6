"""Sphinx configuration. `make docs` builds the site."""

from typing import Any, ClassVar

from docutils import nodes
from sphinx.util.docutils import SphinxDirective
from typer.testing import CliRunner

import scintloc
from scintloc.cli.main import COMMANDS, app

project, release = "scintloc", scintloc.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autoclass_content = "both"
napoleon_use_ivar = True


class CommandHelp(SphinxDirective):
    """Insert a section for each command, with the text of its `--help`."""

    option_spec: ClassVar = {}

    def run(self) -> list[nodes.Node]:
        sections: list[nodes.Node] = []
        for name in COMMANDS:
            result = CliRunner().invoke(app, [name, "--help"], prog_name="scintloc", terminal_width=88)
            if result.exit_code:
                raise self.error(f"scintloc {name} --help failed: {result.exception!r}")
            text = nodes.literal_block(text=result.output, language="text")
            sections.append(nodes.section("", nodes.title(text=name), text, ids=[name]))
        return sections


def setup(application: Any) -> None:
    application.add_directive("command-help", CommandHelp)
