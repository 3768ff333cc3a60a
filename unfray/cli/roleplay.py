"""`unfray roleplay`: two agents work on a task, live."""

import hashlib
import sys
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

import unfray
from unfray.cli import build
from unfray.cli.flags import PAUSED, Force, Json, MemoryFlags, ModelFlags, StoreFlags, ThreadId, with_groups
from unfray.cli.output import check_target, say_json, write_file
from unfray.errors import InputError

Name = Annotated[str | None, Option(metavar="NAME", help="This side's model, if not --model.")]
Critic = Annotated[str | None, Option(metavar="NAME", help="Who picks among replies: a model, same or human.")]
Heat = Annotated[float | None, Option(min=0, help="This side's temperature.")]
Tools = Annotated[list[Path] | None, Option(metavar="FILE", help="A Python file of tools for this side.")]
Prompt = Annotated[str | None, Option(help="This side's prompt; may hold {task}, {user_role}, {assistant_role}.")]


@dataclass
class PlayFlags:
    """The fields are named as `create_roleplay` names its options."""

    max_rounds: Annotated[int, Option(min=1, help="The most instructions.")] = 10
    max_total_tokens: Annotated[int | None, Option(min=1, help="Stop once the play has used this many.")] = None
    with_task_specify: Annotated[bool, Option("--specify/--no-specify", help="Make the task concrete first.")] = True
    word_limit: Annotated[int | None, Option(min=1, help="The longest that the specified task may be.")] = None
    with_task_planner: Annotated[bool, Option("--plan", help="Split the task into steps first.")] = False
    with_deliverable: Annotated[bool, Option("--deliverable", help="Draw the solutions together at the end.")] = False
    output_language: Annotated[str | None, Option("--language", help="By default the task's.")] = None
    critic: Critic = None
    candidates: Annotated[int, Option(min=1, help="How many replies the critic picks among.")] = 3
    human: Annotated[Literal["user", "cut_in"] | None, Option(help="Take the user side, or cut in each round.")] = None
    approve: Annotated[list[str] | None, Option(metavar="TOOL", help="Ask before this tool runs.")] = None
    assistant_model: Name = None
    user_model: Name = None
    assistant_temperature: Heat = None
    user_temperature: Heat = None
    assistant_tools: Tools = None
    user_tools: Tools = None
    assistant_prompt: Prompt = None
    user_prompt: Prompt = None


@with_groups
def roleplay(
    play: PlayFlags,
    memory: MemoryFlags,
    model: ModelFlags,
    store: StoreFlags,
    task: Annotated[str, Argument(metavar="TASK")],
    assistant: Annotated[str, Option(metavar="ROLE", help="Who does the work.")],
    user: Annotated[str, Option(metavar="ROLE", help="Who gives the instructions.")],
    thread: ThreadId = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Markdown, or JSON if .json.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Let two agents work on a task. After a Ctrl-C or a crash, the same command goes on."""
    from unfray.agents.roleplay import result_of
    from unfray.cli.play_screen import PlayScreen, as_data, ending_of
    from unfray.cli.screen import note
    from unfray.cli.terminal import Terminal
    from unfray.transcripts import dumps

    given = {"task": task.strip(), "assistant_role_name": assistant.strip(), "user_role_name": user.strip()}
    if not all(given.values()):
        raise InputError("The task and both roles must not be empty.")
    check_target(output, force)
    threads = build.open_store(store)
    graph = unfray.create_roleplay(checkpointer=threads, **_options(play, memory, model))
    terminal = Terminal(graph, threads, thread or _thread_for(given, threads))
    status = terminal.status()
    before = status.state
    if before and any(before.get(name, value) != value for name, value in given.items()):
        raise InputError(f"Thread {thread} holds another task or other roles. Choose another thread.")
    if before and "task" not in before and before["messages"]:
        raise InputError(f"Thread {thread} is not a role-play. Choose another thread.")
    note(f"Thread {terminal.thread_id}")
    try:
        outcome = terminal.run(None if status.is_unfinished else given, PlayScreen(before, play.max_rounds, as_json))
    except KeyboardInterrupt:
        note("Stopped. The same command goes on from here.")
        raise
    result = result_of(outcome)
    data = as_data(result) | {"thread_id": terminal.thread_id}
    if outcome.pauses:
        note("The play waits for a person. Run the same command in a terminal.")
        raise Exit(PAUSED)
    if output:
        write_file(output, data if output.suffix.lower() == ".json" else dumps(result, "markdown"))
    if as_json:
        say_json(data)
    used = ", ".join(f"{who} {usage['total_tokens']:,}" for who, usage in result.usage.items())
    print(f"{ending_of(result)} Tokens: {used}.", file=sys.stderr)
    raise Exit(0 if result.stop_reason == "task_done" else 4)


def _options(play: PlayFlags, memory: MemoryFlags, model: ModelFlags) -> dict[str, Any]:
    from unfray.tools import load_tools

    options: dict[str, Any] = asdict(play) | {"memory": build.memory_of(memory), "approve": play.approve or ()}
    for name in ("assistant_tools", "user_tools"):
        options[name] = [tool for path in options[name] or () for tool in load_tools(path)]
    unfray.create_roleplay(**options)  # a wrong flag is told before any download
    for name in ("assistant_model", "user_model", "critic"):
        if options[name] not in (None, "same", "human"):
            options[name] = build.open_model(replace(model, model=options[name]))
    both = play.assistant_model and play.user_model and not model.model
    options["model"] = None if both else build.open_model(model)
    if play.critic == "same":
        options["critic"] = True
    return options


def _thread_for(given: dict[str, str], store: "unfray.ThreadStore") -> str:
    """The same for the same play, until that has ended."""
    stem = "play-" + hashlib.sha256(ascii(given).encode()).hexdigest()[:8]
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if not build.has_ended(store, name))
