"""What MkDocs needs to build the manual from pages that also read well in the repository."""

import html
import logging
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File
from pygments.formatters import HtmlFormatter

ROOT = Path(__file__).parents[1]
# A formula as pymdownx.arithmatex marks it.
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)

log = logging.getLogger("mkdocs.hooks")


def on_files(files, config):
    """The pages and files outside docs/ join it, with the README in front."""
    outside = [ROOT / "CHANGELOG.md", ROOT / "NOTICE", *ROOT.glob("examples/*.*")]
    places = {path.relative_to(ROOT).as_posix(): path for path in outside}
    for place, path in (places | {"index.md": ROOT / "README.md"}).items():
        files.append(File.generated(config, place, abs_src_path=str(path)))
    colours = HtmlFormatter().get_style_defs(".highlight")
    files.append(File.generated(config, "code.css", content=colours))
    return files


def on_page_markdown(markdown, page, **_):
    """In the site, docs/ and the repository's root are one folder."""
    if "/" in page.file.src_uri:
        return markdown.replace("](../docs/", "](../")
    return re.sub(r"\]\((docs|\.\.)/", "](", markdown).replace("](README.md", "](index.md")


def on_page_content(content, page, **_):
    """Formulas become MathML, which browsers draw with no script and no network."""

    def as_mathml(match):
        tag, latex = match.groups()
        mathml = convert(html.unescape(latex), display="block" if tag == "div" else "inline")
        # Browsers would space a modulus's bars as they do a plus sign, and a function not at all.
        mathml = re.sub(r"<mo(?=[^>]*>(&#x0007C;|&#x0002F;))", '<mo lspace="0" rspace="0"', mathml)
        mathml = re.sub(r"<mi>(ln|exp|sin)</mi>", r'<mo lspace="0.17em" rspace="0">\1</mo>', mathml)
        for command in re.findall(r"\\[A-Za-z]+", mathml):
            log.warning("%s: unknown command %s in a formula", page.file.src_uri, command)
        return f'<{tag} class="formula">{mathml}</{tag}>'

    return FORMULA.sub(as_mathml, content)
