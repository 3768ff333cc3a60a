"""`unfray chat`: a conversation in the terminal."""

from unfray.cli.flags import (
    AgentFlags,
    Attach,
    Encoding,
    MemoryFlags,
    ModelFlags,
    StoreFlags,
    ThreadId,
    UserFlags,
    with_groups,
)


@with_groups
def chat(
    agent: AgentFlags,
    memory: MemoryFlags,
    model: ModelFlags,
    store: StoreFlags,
    who: UserFlags,
    thread: ThreadId = None,
    attach: Attach = None,
    encoding: Encoding = None,
) -> None:
    """Talk with the agent. Ctrl-C stops a turn, and Ctrl-D leaves."""
    from unfray.cli.repl import Repl
    from unfray.cli.terminal import Terminal
    from unfray.messages import user

    user(files=attach, encoding=encoding)  # a missing file is told before any download
    Repl(Terminal.for_agent(thread, agent, memory, model, store, who), attach or [], encoding).run()
