"""TeX as MathML. What cannot be converted faithfully gives None, and is then shown as its source."""

import re
from xml.etree import ElementTree

from math_core import LatexError, LatexToMathML

from unfray.rendering.nodes import Element, append, element

LONGEST_FORMULA = 5000

_DEEPEST = 60
_OPERATORS = ("arccot", "argmax", "argmin", "gcd", "lcm", "Pr", "sech", "sgn", "tr")
_MACROS = {  # what models write, and the converter lacks
    **{name: rf"\operatorname{{{name}}}" for name in _OPERATORS},
    **dict.fromkeys(("hbox", "mbox", "textnormal"), r"\text{#1}"),
    **dict.fromkeys(("large", "Large", "LARGE", "huge", "Huge"), "{}"),
    "dotsc": r"\ldots",
    "mathds": r"\mathbb{#1}",
    "pmb": r"\boldsymbol{#1}",
    "substack": r"\begin{subarray}{c}#1\end{subarray}",
}
_ENVIRONMENTS = {"split": "aligned", "smallmatrix": "matrix"} | {
    name: f"{name}*" for name in ("align", "equation", "gather", "multline")
}
_CONVERTER = LatexToMathML(macros=_MACROS, allow_unreliable_rendering=True, fancy_error=False)
_DEFINITION = re.compile(r"\\(?:[egx]?def|let|(?:new|renew|provide)command)(?![A-Za-z])")  # may expand without bound
_ENVIRONMENT = re.compile(r"(\\(?:begin|end))\{(\w+)\}")
_STRUCTURE = re.compile(r"\\substack\s*\{|\\[A-Za-z]+|\\.|[{}&]")

_TAG = re.compile(
    "math|m(?:i|n|o|text|space|row|frac|sqrt|root|style|padded|phantom|enclose|table|tr|td|sub|sup|subsup"
    "|under|over|underover|multiscripts|prescripts)"
)
_TEXT_STYLES = {"b": "font-weight:bold", "i": "font-style:italic", "em": "font-style:italic", "code": "", "span": ""}
_ATTRIBUTE = re.compile(
    "accent|accentunder|columnspan|depth|display|displaystyle|form|height|largeop|linethickness|[lr]space|mathvariant"
    "|(?:max|min)size|movablelimits|notation|scriptlevel|stretchy|symmetric|voffset|width"
)
_STYLE = re.compile(r"(?:(?:border|font|margin|math|padding|text)[a-z-]*|justify-items|width|height):[\w .%-]+")
_COLOUR = re.compile(r"color: ?(#[0-9A-Fa-f]{3,8})")


class _Unsupported(Exception):
    pass


def mathml(tex: str, is_block: bool) -> Element | None:
    if not tex or len(tex) > LONGEST_FORMULA or _DEFINITION.search(tex):
        return None
    try:
        markup = _CONVERTER.convert_with_local_state(_as_meant(tex), displaystyle=is_block)
        formula = _checked(ElementTree.fromstring(markup), 0)
    except (LatexError, ElementTree.ParseError, _Unsupported):
        return None
    return formula if formula[2:] else None


def _as_meant(tex: str) -> str:
    """TeX would drop what follows a percent sign, number equations, and ignore a line break outside an environment."""
    tex = re.sub(r"\\.|%", lambda found: "\\%" if found[0] == "%" else found[0], tex)
    tex = _ENVIRONMENT.sub(lambda found: f"{found[1]}{{{_ENVIRONMENTS.get(found[2], found[2])}}}", tex)
    tex = tex.replace("\\operatorname*", "\\operatorname").replace("\\newline", "\\\\")
    groups, outermost = list[str](), set()
    for sign in _STRUCTURE.findall(tex):
        if sign in ("{", "\\begin") or sign.startswith("\\substack"):
            groups.append(sign)
        elif sign in ("}", "\\end"):
            del groups[-1:]
        elif not groups:
            outermost.add(sign)
        elif sign == "\\\\" and groups[-1] == "{":  # its two lines would be run together
            raise _Unsupported
    if outermost & {"&", "\\\\", "\\tag"}:
        name = "align*" if "&" in outermost else "gather*"
        return f"\\begin{{{name}}}{tex}\\end{{{name}}}"
    return tex


def _checked(source: ElementTree.Element, depth: int) -> Element:
    """With only the tags, attributes and styles that lay a formula out."""
    if depth > _DEEPEST or not (_TAG.fullmatch(source.tag) or source.tag in _TEXT_STYLES):
        raise _Unsupported
    attributes = {name: value for name, value in source.items() if _ATTRIBUTE.fullmatch(name)}
    declared = [*source.get("style", "").split(";"), _TEXT_STYLES.get(source.tag, "")]
    if style := ";".join(filter(None, (_checked_style(each.strip()) for each in declared))):
        attributes["style"] = style
    node = element("span" if source.tag in _TEXT_STYLES else source.tag, attributes, source.text or "")
    for child in source:
        append(node, _checked(child, depth + 1))
        append(node, child.tail or "")
    return node


def _checked_style(declaration: str) -> str:
    if colour := _COLOUR.fullmatch(declaration):  # mixed with the text's own, to be legible on light and on dark
        return f"color:color-mix(in oklab, {colour[1]} 60%, currentcolor)"
    return declaration if _STYLE.fullmatch(declaration) else ""
