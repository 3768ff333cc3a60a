"""What a text is rendered to. It is never HTML, so a string can only become a text node."""

from typing import Any, TypeAlias

Element: TypeAlias = list[Any]  # [tag, attributes, *children]
Node: TypeAlias = str | Element


def element(tag: str, attributes: dict[str, str] | None = None, *children: Node) -> Element:
    return [tag, attributes or {}, *(child for child in children if child)]


def append(parent: Element, child: Node) -> None:
    """Neighbouring strings are joined."""
    if isinstance(child, str) and isinstance(parent[-1], str):
        parent[-1] += child
    elif child:
        parent.append(child)
