"""A chat product keeps each edit and regeneration as a branch. The live one is what its user last saw."""

from collections.abc import Callable, Mapping
from typing import Any

from unfray.transcripts.account import Account
from unfray.transcripts.conversation import Record, time_in


def live_branch(
    nodes: Mapping[Any, Record], leaf: Any, parent_key: str, time_of: Callable[[Record], Any], account: Account
) -> list[Record]:
    """The nodes from the root to `leaf`. Without one, to the latest node that has no children."""
    if leaf not in nodes:
        parents = {node.get(parent_key) for node in nodes.values()}
        leaves = [key for key in nodes if key not in parents] or list(nodes)
        leaf = max(reversed(leaves), key=lambda key: _seconds(time_of(nodes[key])), default=None)
    branch: dict[Any, Record] = {}
    while leaf in nodes and leaf not in branch:
        branch[leaf] = nodes[leaf]
        leaf = nodes[leaf].pop(parent_key, None)
    account.leave("a message on a branch that was edited or regenerated away", len(nodes) - len(branch))
    return list(reversed(branch.values()))


def _seconds(time: Any) -> float:
    return when.timestamp() if (when := time_in(time)) else 0
