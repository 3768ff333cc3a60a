import mimetypes
from pathlib import Path

import httpx

import unfray.server
from unfray import RolePlaying


def test_the_export_of_a_play_has_its_task_deliverable_and_ending(site, serve, store):
    model = serve(["Build an ACME bot.", "Fetch prices.", "A feed.", "<TASK_DONE>", "All of it."]).model()
    RolePlaying("a", "b", "Build a bot", model=model, checkpointer=store, thread_id="t", with_deliverable=True).run()
    exported = httpx.get(f"{site([])}/threads/t/export?format=markdown").text
    assert all(part in exported for part in ("Build an ACME bot.", "All of it.", "Ended with task_done"))


def test_the_pages_media_types_do_not_come_from_the_system(site, monkeypatch):
    url, files = site([]), list(Path(unfray.server.__file__).with_name("page").iterdir())
    mimetypes.init()
    for file in files:
        monkeypatch.setitem(mimetypes.types_map, file.suffix, "text/plain")
    served = {
        (file.suffix, httpx.get(f"{url}/page/{file.name}", timeout=60).headers["content-type"].split(";")[0])
        for file in files
    }
    assert served == {
        (".js", "text/javascript"),
        (".css", "text/css"),
        (".html", "text/html"),
        (".svg", "image/svg+xml"),
    }
    assert mimetypes.guess_type("main.js")[0] == "text/plain"
