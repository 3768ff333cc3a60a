"""What the model is given of a long conversation: budget, fold, entities and recall."""

from unfray.memory.entities import aextract_entities, extract_entities
from unfray.memory.explain import Explanation, explain
from unfray.memory.local import local_embeddings
from unfray.memory.options import Memory
from unfray.memory.semantic import embed_backlog

__all__ = [
    "Explanation",
    "Memory",
    "aextract_entities",
    "embed_backlog",
    "explain",
    "extract_entities",
    "local_embeddings",
]
