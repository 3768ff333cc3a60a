import json
from pathlib import Path

from unfray.testing import Failure

PLAY = ["roleplay", "Build a bot", "--assistant", "programmer", "--user", "trader"]


def test_a_play_is_shown_saved_and_resumed_by_the_same_command(cli, serve, store):
    serve(
        [
            "Build an ACME bot.",
            "Fetch prices.",
            "I will do that.",
            "A <b>feed</b>.",
            Failure(402),
            "<TASK_DONE>",
            "All.",
        ]
    )
    first = cli(*PLAY, "-o", "play.md", "--deliverable")
    assert first.status == 1
    for shown in ("Task: Build an ACME bot.", "trader · round 1 of 10", "Referee: You promised", "A <b>feed</b>."):
        assert shown in first.out
    second = cli(*PLAY, "-o", "play.md", "--deliverable")
    assert (second.status, "Fetch prices." in second.out, "round 2 of 10" in second.out) == (0, False, True)
    assert "Ended with task_done after 1 round." in second.err
    written = Path("play.md").read_text()
    assert "Fetch prices" in written and "All" in written and "<b>" not in written
    assert [info.messages for info in store.threads()] == [6]
    assert "exists" in cli(*PLAY, "-o", "play.md").err


def test_a_capped_play_fails_and_goes_on_under_a_higher_cap(cli, serve):
    provider = serve(["Fetch prices.", "A feed.", "<TASK_DONE>"])
    flags = [*PLAY, "--no-specify", "--thread", "t", "--json", "--user-model", "other"]
    capped = cli(*flags, "--max-rounds", "1")
    assert (capped.status, json.loads(capped.out)["stop_reason"]) == (4, "max_rounds")
    assert json.loads(cli(*flags).out)["usage"]["user"]["calls"] == 2
    assert [body["model"] for body in provider.requests] == ["other", "fake", "other"]
    assert "another task" in cli("roleplay", "Something else", *flags[2:]).err


def test_the_export_of_a_play_has_its_task_deliverable_and_ending(cli, serve):
    serve(["Build an ACME bot.", "Fetch prices.", "A feed.", "<TASK_DONE>", "All of it."])
    cli(*PLAY, "--thread", "t", "--deliverable", "-o", "play.md")
    exported = cli("threads", "export", "t", "--format", "markdown").out
    assert exported == Path("play.md").read_text()
    assert all(part in exported for part in ("Build an ACME bot.", "All of it.", "Ended with task_done"))
