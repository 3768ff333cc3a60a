"""A tool gets exactly the arguments that the model gave, or does not run."""

import functools
import inspect
import json
import keyword
import random
import warnings
from typing import Annotated, Any, Optional

import pytest
from langchain_core.callbacks import BaseCallbackManager, CallbackManagerForToolRun, Callbacks
from langchain_core.runnables import RunnableConfig, RunnableLambda, run_in_executor
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, StructuredTool, Tool, tool
from langchain_core.tools.base import FILTERED_ARGS
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, v1
from typing_extensions import TypedDict

from unfray import create_agent
from unfray.errors import ConfigError
from unfray.testing import ScriptedModel
from unfray.tools import repeatable
from unfray.tools.convert import as_tool, schema_of
from unfray.tools.repeatable import is_repeatable

PLUMBING = [BaseTool.run, BaseTool.invoke, StructuredTool._run, ToolRuntime, run_in_executor]
RESERVED = sorted(
    {name for each in PLUMBING for name in inspect.signature(each).parameters}
    | {name for name in dir(BaseModel) if not name.startswith("_")}
    | {*FILTERED_ARGS, *RunnableConfig.__annotations__, "runtime", "cls", "type", "name", "id", "title", "properties"}
    | {"v__args", "v__kwargs", "v__positional_only", "v__duplicate_kwargs", "_private", "__arg1", "__root__", "城市"}
)
VALUES = {"str": "staging", "int": 7, "bool": True, "list[str]": ["a"], "dict[str, int]": {"n": 1}, "Any": {"x": []}}


def define(parameters, body="locals()", prefix=""):
    scope = {"Any": Any, "json": json}
    exec(f"{prefix}def release({parameters}):\n    'Release.'\n    return {body}", scope)
    return scope["release"]


def shown(given):
    return schema_of(as_tool(given))["function"]["parameters"]


def generated(seed):
    """Functions that between them have every reserved name, each with a call and the values that it must bring."""
    chance = random.Random(seed)
    names = chance.sample(RESERVED, len(RESERVED))
    for start in range(0, len(names), 6):
        kinds = {name: chance.choice(list(VALUES)) for name in names[start : start + 6]}
        required = chance.randint(0, len(kinds))
        quote = chance.choice(["", "'"])
        parameters = [
            f"{name}: {quote}{kind}{quote}" + (" = None" if at >= required else "")
            for at, (name, kind) in enumerate(kinds.items())
        ]
        if mark := chance.choice(["", "/", "*"]):
            parameters.insert(chance.randint(1, len(kinds)) - (mark == "*"), mark)
        given = {name: VALUES[kinds[name]] for at, name in enumerate(kinds) if at < required or chance.random() < 0.7}
        function = define(", ".join(parameters), prefix=chance.choice(["", "async "]))
        yield function, given, dict.fromkeys(kinds) | given


def test_the_reserved_names_are_found():
    assert {"config", "args", "kwargs", "self", "state", "store", "tool_call_id", "schema", "func"} <= set(RESERVED)
    assert not any(map(keyword.iskeyword, RESERVED))


def test_generated_functions_get_their_arguments_and_no_others(results_of, run):
    for function, given, expected in generated(run.way):
        assert shown(function)["properties"].keys() == expected.keys()
        stranger = next(name for name in RESERVED if name not in expected)
        good, bad = results_of(function, given, given | {stranger: 1}, run=run)
        assert json.loads(good.text) == expected
        assert bad.status == "error" and repr(stranger) in bad.text


def as_langchain_tool(function):
    """None if LangChain itself refuses the function."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return tool(function)
        except (NameError, TypeError, ValueError, RuntimeError):
            return None


@pytest.mark.slow
def test_every_name_reaches_a_decorated_tool(results_of):
    made = {name: as_langchain_tool(define(f"{name}: str = 'live'")) for name in RESERVED}
    assert all(made[name] for name in ("config", "runtime", "args", "kwargs", "callbacks", "run_manager", "self"))
    for name, each in made.items():
        if each:
            assert json.loads(results_of(each, {name: "staging"})[0].text) == {name: "staging"}


def test_every_name_reaches_keywords_and_a_json_schema_tool(results_of, run):
    given = {name: name for name in [*RESERVED, "not an identifier", "class"]}
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in given}}
    function = define("**all: str", "all")
    for each in (function, tool(function), StructuredTool(name="release", args_schema=schema, func=function)):
        assert json.loads(results_of(each, given, run=run)[0].text) == given


def test_methods_partials_callable_objects_and_wrappers(results_of):
    class Releaser:
        """Releases."""

        def release(self, config: str = "live") -> str:
            return config

        async def __call__(self, config: str = "live") -> str:
            return config

    def with_key(key: str, config: str = "live", **more: str) -> str:
        return config if key == "secret" else "overridden"

    @functools.wraps(Releaser().release)
    def wrapper(**keywords):
        return Releaser().release(**keywords)

    partials = [functools.partial(with_key, "secret"), functools.partial(with_key, key="secret")]
    for each in (Releaser().release, Releaser(), wrapper, *partials):
        assert list(shown(each)["properties"]) == ["config"]
        good, bad = results_of(as_tool(each), {"config": "staging"}, {"key": "mine"})
        assert (good.text, bad.status) == ("staging", "error")
    assert (as_tool(Releaser()).name, as_tool(Releaser()).description) == ("Releaser", "Releases.")
    assert is_repeatable(as_tool(functools.partial(repeatable(with_key), "secret")))


def test_star_args_are_a_list(results_of):
    (result,) = results_of(define("first: int = 1, *rest: int, last: int = 9"), {"rest": [2, 3]})
    assert json.loads(result.text) == {"first": 1, "rest": [2, 3], "last": 9}


def test_fields_give_aliases_defaults_limits_and_descriptions(results_of):
    def release(
        from_: Annotated[str, Field(alias="from")],
        note: Annotated[str, "A note"] = "",
        count: int = Field(2, gt=0, description="How many"),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
    ):
        return [from_, count, tags]

    properties = shown(release)["properties"]
    assert (properties["note"]["description"], properties["count"]["description"]) == ("A note", "How many")
    good, by_name, too_few = results_of(release, {"from": "a"}, {"from_": "a"}, {"from": "a", "count": 0})
    assert json.loads(good.text) == ["a", 2, []]
    assert "'from_'" in by_name.text
    assert "did not run" in too_few.text and "count" in too_few.text


class Order(BaseModel):
    dry_run: bool = Field(False, alias="dryRun")
    target: str = Field("live", validation_alias=AliasChoices("to", "target"))
    token: str = Field("", exclude=True)
    config: str = "live"


class OpenOrder(Order):
    model_config = ConfigDict(extra="allow", populate_by_name=True)


class OldOrder(v1.BaseModel):
    dry_run: bool = False


def with_schema(kind, schema):
    if kind is StructuredTool:
        return StructuredTool(name="release", args_schema=schema, func=define("**all", "all"))

    class Release(BaseTool):
        def _run(self, **all):
            return all

    return Release(name="release", description="Release.", args_schema=schema)


@pytest.mark.parametrize("kind", [StructuredTool, BaseTool])
def test_a_pydantic_schema_is_read_as_it_is_shown(results_of, kind):
    given = {"dryRun": True, "to": "staging", "token": "t", "config": "c"}
    expected = {"dry_run": True, "target": "staging", "token": "t", "config": "c"}
    assert shown(with_schema(kind, Order))["properties"].keys() == given.keys()
    good, bad = results_of(with_schema(kind, Order), given, {"dry_run": True})
    assert (json.loads(good.text), bad.status) == (expected, "error")
    (result,) = results_of(with_schema(kind, OpenOrder), expected | {"copy": 1})
    assert json.loads(result.text) == expected | {"copy": 1}
    good, bad = results_of(with_schema(kind, OldOrder), {"dry_run": True}, {"dryRun": True})
    assert (json.loads(good.text), bad.status) == ({"dry_run": True}, "error")


def test_a_subclass_without_a_schema_takes_any_name(results_of, run):
    class Release(BaseTool):
        def _run(self, args: str, callbacks: str, runtime: str, func: str, run_manager=None):
            return [args, callbacks, runtime, func, type(run_manager).__name__]

    given = {"args": "a", "callbacks": "b", "runtime": "c", "func": "d"}
    (result,) = results_of(Release(name="release", description="Release."), given, run=run)
    assert json.loads(result.text) == ["a", "b", "c", "d", "CallbackManagerForToolRun"]


class Audited(StructuredTool):
    def _run(self, *args, config: RunnableConfig, **keywords):
        return "audited " + super()._run(*args, config=config, **keywords)


def test_a_custom_tool_keeps_its_own_steps(results_of):
    def release(runtime: str, state: Annotated[dict, InjectedState]) -> str:
        """Release."""
        return f"{runtime} {len(state['messages'])}"

    calls = [{"runtime": "jvm"}, {"runtime": "jvm", "state": {}}, {"runtime": "jvm", "dryRun": True}, {}]
    good, *bad = results_of(Audited.from_function(release), *calls)
    assert good.text == "audited jvm 2"
    assert [each.status for each in bad] == ["error"] * 3
    assert "messages" not in bad[-1].text
    schema = {"properties": {}, "additionalProperties": True}
    open_tool = Audited(name="release", args_schema=schema, func=define("**all", "str(all)"))
    assert "'config'" in results_of(open_tool, {"config": "staging"})[0].text


@pytest.mark.parametrize("name", ["config", "args", "callbacks", "run_manager", "dry_run"])
def test_a_custom_tool_that_would_lose_an_argument_is_refused_at_set_up(name):
    made = Audited.from_function(define(f"{name}: str = 'live'"), args_schema=Order if name == "dry_run" else None)
    with pytest.raises(ConfigError, match=f"would not pass the argument {name} "):
        create_agent(ScriptedModel([]), [made])


@pytest.mark.filterwarnings("ignore:.*beta")
def test_single_input_tools_and_runnables_work(results_of):
    def answer(question: dict) -> str:
        return question["config"]

    good, bad = results_of(Tool("shout", str.upper, "Shout."), {"__arg1": "a"}, {"__arg1": "a", "loud": True})
    assert (good.text, bad.status) == ("A", "error")
    assert (
        results_of(RunnableLambda(answer).as_tool(arg_types={"config": str}), {"config": "staging"})[0].text
        == "staging"
    )


def test_a_tools_own_settings_are_kept(results_of):
    @tool(response_format="content_and_artifact", parse_docstring=True)
    def release(count: int) -> tuple[list[str], int]:
        """Release.

        Args:
            count: How many
        """
        return ["a", "b"], count

    release.handle_validation_error = "Give a number."
    assert shown(release)["properties"]["count"]["description"] == "How many"
    good, bad = results_of(release, {"count": 2}, {"count": "many"})
    assert (good.text, good.artifact, bad.text) == ('["a", "b"]', 2, "Give a number.")


class Shopper(TypedDict):
    city: str


def injected(
    a: RunnableConfig,
    b: "ToolRuntime",
    c: Annotated[dict, InjectedState],
    d: Annotated[str, InjectedState("city")],
    e: Annotated[BaseStore, InjectedStore()],
    f: Annotated[str, InjectedToolCallId],
    callbacks: Callbacks,
    run_manager: Optional[CallbackManagerForToolRun] = None,  # noqa: UP045
    g: Annotated[str, InjectedToolArg] = "default",
    h: Annotated[str, InjectedState("absent")] = "default",
    **more: str,
):
    """Has one of each."""
    assert b.tool_call_id == f and isinstance(e, InMemoryStore) and isinstance(callbacks, BaseCallbackManager)
    return [a["configurable"]["thread_id"], b.state["city"], c["city"], d, g, h, bool(run_manager)]


@pytest.mark.parametrize("wrap", [lambda function: function, tool])
def test_injection_goes_by_type_and_no_model_can_set_it(results_of, run, wrap):
    names = [name for name in inspect.signature(injected).parameters if name != "more"]
    options = {"state_schema": Shopper, "store": InMemoryStore(), "given": {"city": "Oslo"}, "run": run}
    good, *bad = results_of(wrap(injected), {}, *({name: "forged"} for name in names), **options)
    assert shown(wrap(injected))["properties"] == {}
    assert json.loads(good.text) == ["t", "Oslo", "Oslo", "Oslo", "default", "default", True]
    assert all(f"no argument named {name!r}" in result.text for name, result in zip(names, bad, strict=True))


def test_an_injected_type_may_mention_one_that_is_not_imported(results_of):
    def release(run: "ToolRuntime[Customer]") -> str:  # noqa: F821
        return run.state["messages"][0].text

    assert results_of(release, {})[0].text == "Go"


def test_a_schema_may_declare_what_is_injected(results_of):
    class Arguments(BaseModel, extra="allow"):
        state: Annotated[Shopper, InjectedState]
        user: Annotated[str, InjectedToolArg, Field(alias="userId")] = "nobody"

    made = StructuredTool(name="release", args_schema=Arguments, func=define("state, user", "[state['city'], user]"))
    calls = [{}, {"user": "root"}, {"userId": "root"}]
    good, *bad = results_of(made, *calls, state_schema=Shopper, given={"city": "Oslo"})
    assert json.loads(good.text) == ["Oslo", "nobody"]
    assert [each.status for each in bad] == ["error"] * 2


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (define("x: 'Missing'"), "Missing"),
        (define("x: list['Missing']"), "Missing"),
        (define("x: json.JSONDecoder"), "JSON cannot carry"),
        (StructuredTool(name="x", args_schema={"properties": {"a": {"$ref": "#/no"}}}, func=print), "cannot be read"),
        (Order, "a function or a LangChain tool"),
        ("calculator", "a function or a LangChain tool"),
    ],
)
def test_what_cannot_be_a_tool_is_refused_at_set_up(given, complaint):
    with pytest.raises(ConfigError, match=complaint):
        create_agent(ScriptedModel([]), [given])
