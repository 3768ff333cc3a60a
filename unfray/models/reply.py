"""A model's raw output, streamed or whole, made into one clean message."""

import time
import uuid
from collections import defaultdict
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, UsageMetadata
from langchain_core.messages.ai import add_usage
from langchain_core.messages.base import merge_content

from unfray.messages.convert import raw_arguments, sort_calls, unchecked
from unfray.messages.marks import REASONING_FIELDS, as_json, calls_of, stamped, text_of
from unfray.messages.repair import PREFIX_DIGEST, is_usable_id
from unfray.messages.thinking import Splitter, split
from unfray.models import markup, responses
from unfray.models.call_chunks import Draft, add_piece
from unfray.models.compatible import UNTERMINATED, new_call_id
from unfray.models.endings import NO_ENDING, finish_reason, is_good
from unfray.models.endpoint import Endpoint, Request
from unfray.models.lessons import Quirk
from unfray.models.reasoning import THINK_TAGS, think_tags
from unfray.text import well_formed
from unfray.upstream import merge_dicts

_BULK = {"token_usage", "usage", "headers", "system_fingerprint", "normalized_finish_reason", "model", UNTERMINATED}


class ReplyBuilder:
    """A chunk costs the same however many came before it, so texts are kept in pieces until the end."""

    def __init__(self, endpoint: Endpoint, request: Request) -> None:
        self.endpoint, self.request = endpoint, request
        self.id = str(uuid.uuid4())
        self.shown: list[str] = []
        self.drafts: list[Draft] = []
        self.usage: UsageMetadata | None = None
        self.message: AIMessage | None = None  # once it is finished
        self.calls_in_text = False  # the model wrote a call that its server should have parsed
        self._began = time.monotonic()
        self._contents: list[Any] = []
        self._texts: list[str] = []
        self._thoughts: dict[str, list[str]] = defaultdict(list)  # by the field that they came in
        self._thoughts_shown: list[str] = []
        self._extra: dict[str, Any] = {}
        self._metadata: dict[str, Any] = {}
        self._streamed = False
        self._splitter: Splitter | None = None
        self._held: list[str] | None = [] if request.names else None  # an opening that may be a call

    def add(self, raw: AIMessage) -> None:
        """Take in a chunk, or the whole reply."""
        self._streamed = isinstance(raw, AIMessageChunk)
        self._texts.append(text_of(raw))
        self._contents.append(raw.content)
        self._metadata |= {name: value for name, value in raw.response_metadata.items() if value and value != "null"}
        if isinstance(raw, AIMessageChunk):
            for piece in raw.tool_call_chunks:
                add_piece(self.drafts, piece, self.request.names)
        else:
            self.drafts = [
                Draft(call["id"], None, call["name"] or "", [raw_arguments(call)], error=call.get("error"))
                for call in calls_of(raw)
            ]
        self._add_extra(raw)
        if (usage := raw.usage_metadata) and (usage["input_tokens"] or usage["output_tokens"]):
            running_total = not self.usage or usage["input_tokens"]
            self.usage = usage if running_total else add_usage(self.usage, usage)

    def add_token(self, field: str, token: str) -> tuple[str, str]:
        """Take in a chunk that has only this one field. Gives its text and its reasoning."""
        if field != "content":
            self._thoughts[field].append(token)
            return "", token
        self._texts.append(token)
        self._contents.append(token)
        return token, ""

    def chunk(self, said: str, thought: str) -> AIMessageChunk | None:
        """What a reader may be shown, now that a chunk with this text and reasoning has been added."""
        text = ""
        if said:
            if not self._splitter:
                inside = self.endpoint.observed.omits_opening_tag and not self._thoughts
                self._splitter = Splitter(starts_inside=inside, calls=bool(self.request.names))
            self._splitter.feed(said)
            inline_thought, text = self._splitter.news()
            thought, text = thought + inline_thought, self._unless_held(text)
        if not (text or thought):
            return None
        text, thought = well_formed(text), well_formed(thought)
        self.shown += [text] if text else []
        self._thoughts_shown.append(thought)
        extra = {"reasoning_content": thought} if thought else {}
        return unchecked(AIMessageChunk, content=text, additional_kwargs=extra, id=self.id)

    def last_chunk(self, message: AIMessage) -> AIMessageChunk:
        """The rest of the answer, with its calls and usage."""
        seen = well_formed(self._splitter.answer_shown) if self._splitter and self._held is None else ""
        answer = text_of(message)
        rest = "" if seen.startswith(answer) else answer.removeprefix(seen)
        self.shown += [rest] if rest else []
        calls: Any = [
            {**call, "args": as_json(call["args"]), "index": at} for at, call in enumerate(message.tool_calls)
        ]
        return AIMessageChunk(
            content=rest,
            id=self.id,
            tool_call_chunks=calls,
            usage_metadata=message.usage_metadata,
            response_metadata={"finish_reason": message.response_metadata["finish_reason"]},
            chunk_position="last",
        )

    def interrupted(self) -> AIMessage | None:
        """What was shown of a reply that never finished, if anything was."""
        text, thought = "".join(self.shown), "".join(self._thoughts_shown)
        if not (text + thought).strip():
            return None
        marks = {"model_name": self.endpoint.name, "interrupted": True, "usage_estimated": True}
        extra = {}
        if thought:  # marked as inline, since half a thought is not for sending back
            extra["reasoning_content"], marks["inline_reasoning"] = thought, True
        fields = {"additional_kwargs": extra, "response_metadata": marks, "usage_metadata": self.estimated_usage()}
        return stamped(AIMessage(text, id=self.id, **fields))

    def estimated_usage(self) -> UsageMetadata:
        thought = next(iter(self._thoughts.values()), [])
        arguments = (piece for draft in self.drafts for piece in draft.pieces)
        read, wrote = self.request.estimate, self.endpoint.estimator.text("".join([*thought, *self._texts, *arguments]))
        return UsageMetadata(input_tokens=read, output_tokens=wrote, total_tokens=read + wrote)

    def finish(self) -> AIMessage:
        request, whole = self.request, "".join(self._texts)
        parted = split(whole, calls=bool(request.names))
        self.endpoint.observed.omits_opening_tag |= parted.lone_closing
        text, drafts = parted.answer + parted.markup, self.drafts
        if request.names and not request.tools and Quirk.NO_TOOLS in self.endpoint.lessons:
            text, drafts = markup.prompted_calls(whole, request.names)
        elif request.tools and markup.called_tool(parted, request.names):
            self.calls_in_text = not drafts
            text = parted.answer.rstrip() if drafts and parted.markup else text
        marks = self._marks()
        extra = self._extra | {name: "".join(pieces) for name, pieces in self._thoughts.items()}
        if (thought := parted.reasoning.strip()) and not self._thoughts:
            extra["reasoning_content"] = thought
            if Quirk.INLINE_REASONING in self.endpoint.lessons:
                extra[THINK_TAGS] = think_tags(whole, thought, text)
            else:
                marks["inline_reasoning"] = True
        calls = self._calls(drafts, marks["finish_reason"], extra)
        blocks = self._blocks() if text == whole.lstrip() else None
        if blocks and self.endpoint.switched_api and responses.is_plain(blocks):
            extra, blocks = extra | responses.fields_for(blocks), None
        content = blocks or text or extra.get("refusal", "")
        fields = {"content": content, "additional_kwargs": extra, "response_metadata": marks, **calls}
        message = AIMessage(**well_formed(fields), id=self.id, usage_metadata=self.usage or self.estimated_usage())
        self.message = stamped(message)
        return self.message

    def _unless_held(self, text: str) -> str:
        if self._held is None or not text:
            return text
        self._held.append(text)
        if markup.may_be_bare_call(self._held):
            return ""
        text, self._held = "".join(self._held), None
        return text

    def _blocks(self) -> list[Any] | None:
        """The content as blocks, if it has any but text."""
        return list(merge_content(*filter(None, self._contents))) if self._block_types() - {"text"} else None

    def _block_types(self) -> set[Any]:
        lists = (content for content in self._contents if isinstance(content, list))
        return {block.get("type") for blocks in lists for block in blocks if isinstance(block, dict)}

    def _add_extra(self, raw: AIMessage) -> None:
        extra = {name: value for name, value in raw.additional_kwargs.items() if value and name != "tool_calls"}
        for name in REASONING_FIELDS:
            if isinstance(extra.get(name), str):
                self._thoughts[name].append(extra.pop(name))
        if not extra:
            return
        if self.drafts:
            for call_id, signature in extra.pop("extra_content", {}).items():
                signed = next((draft for draft in self.drafts if draft.id == call_id), self.drafts[-1])
                signed.signature = signature
        details = _joined(self._extra.pop("reasoning_details", []), extra.pop("reasoning_details", []))
        self._extra = merge_dicts(self._extra, extra)
        if details:
            self._extra["reasoning_details"] = details

    def _marks(self) -> dict[str, Any]:
        marks = {name: value for name, value in self._metadata.items() if name not in _BULK}
        marks["model_name"] = marks.get("model_name") or self.endpoint.name
        marks["finish_reason"] = self._finish_reason()
        marks["latency"] = round(time.monotonic() - self._began, 3)
        if not self.usage:
            marks["usage_estimated"] = True
        if self.request.digest:
            marks[PREFIX_DIGEST] = self.request.digest
        if (account := self.request.account) is not None:
            marks["request"] = account | {"estimate": self.request.estimate, "tally": self.request.tally}
        return marks

    def _finish_reason(self) -> str | None:
        """A stream with none was cut, unless its server never gives one."""
        observed, reason = self.endpoint.observed, finish_reason(self._metadata)
        if self._extra.get("refusal") or "refusal" in self._block_types():  # OpenAI refuses with an ordinary ending
            return "content_filter"
        if reason and reason != NO_ENDING and (self._streamed or observed.streams_give_reasons is None):
            observed.streams_give_reasons = True
        if reason or not self._streamed:
            return reason
        if observed.streams_give_reasons is None:
            observed.streams_give_reasons = False
            return NO_ENDING if self._metadata.get(UNTERMINATED) and not self.usage else None
        return NO_ENDING if observed.streams_give_reasons else None

    def _calls(self, drafts: list[Draft], ending: str | None, extra: dict[str, Any]) -> dict[str, Any]:
        taken = {call["id"] for message in self.request.messages for call in calls_of(message)}
        calls = []
        for draft in drafts:
            call_id = draft.id if is_usable_id(draft.id) and draft.id not in taken else new_call_id()
            taken.add(call_id)
            if draft.signature:
                extra.setdefault("extra_content", {})[call_id] = draft.signature
            cut_off = self._streamed and draft is drafts[-1] and not draft.args and not (ending and is_good(ending))
            error = "the reply was cut off before them" if cut_off else draft.error
            name = self.request.names.get(draft.name, draft.name)
            calls.append({"id": call_id, "name": name, "args": draft.args, "error": error})
        return sort_calls(calls)


def _joined(details: list[dict[str, Any]], more: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """OpenRouter streams signed reasoning in fragments, and takes it back only whole."""
    for piece in more:
        last = details[-1] if details else {}
        if "data" in piece or any(piece.get(key) != last.get(key) for key in ("type", "index")) or not last:
            details.append(dict(piece))
        else:
            last |= {k: last.get(k, "") + v if k in ("text", "summary") else v for k, v in piece.items() if v}
    return details
