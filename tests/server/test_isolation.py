"""No key or user reaches another's data. Requests are generated from the OpenAPI spec, so new routes are tried too."""

import itertools
from dataclasses import asdict
from urllib.parse import quote

import httpx
import pytest

from unfray import Memory

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")  # LangServe's own

SECRET = "zebrafish"


def header(key, name=None):
    return {"Authorization": f"Bearer {key}"} | ({"X-User": name} if name else {})


SETTINGS = {  # the app's options, the victim and the intruder
    "two keys": ({"api_keys": ["a", "b"]}, header("a"), header("b")),
    "two users of one key": ({"api_keys": ["a"], "user_header": "X-User"}, header("a", "org/mei"), header("a", "org")),
    "one name under two keys": ({"api_keys": ["a", "b"], "user_header": "X-User"}, header("a", "m"), header("b", "m")),
    "sign-in": ({"owner": lambda request: request.headers["X-Session"]}, {"X-Session": "a/b"}, {"X-Session": "a%2Fb"}),
}


def requests_for(path, operation, thread, known):
    """With all that the intruder could know, in every parameter and in every kind of body."""
    values = known | {"thread_id": thread, "q": "pet", "name": "User", "attribute": "pet", "model": "agent"}
    places = {place: {} for place in ("path", "query", "header")}
    for parameter in operation.get("parameters", ()):
        if parameter["name"] in values:
            places[parameter["in"]][parameter["name"]] = values[parameter["name"]]
        else:
            assert not parameter.get("required"), f"Give this test a value for {parameter['name']}."
    url = path.format(**{name: quote(value, safe="") for name, value in places["path"].items()})
    question, who = "What is my pet?", {"user_id": known["user_id"], "user": known["user_id"]}
    config = {"configurable": {"thread_id": thread, **who}}
    history = [("user", "Hi"), ("assistant", known["answer"]), ("user", question)]
    chat = {"model": "agent", "messages": [{"role": role, "content": text} for role, text in history], **who}
    bodies = [
        {},
        {"input": question, "config": config},
        {"inputs": [question], "config": config},
        {"title": "Mine"},
        {"id": thread},
        {"position": 2, "message_id": known["message_id"], "fork_id": "copy"},
        {"name": "User", "attribute": "pet", "value": "none"},
        chat,
    ]
    takes_body = "requestBody" in operation
    for body in bodies if takes_body else [None]:
        yield {"url": url, "params": places["query"], "json": body}
    if path.startswith("/v1/chat"):
        yield {"url": url, "json": chat, "headers": {"X-Thread-Id": thread}}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.slow
def test_no_route_shows_or_changes_anothers_data(agent_site, store, setting):
    options, victim, intruder = SETTINGS[setting]
    answer = "Hello there, how can I help you today?"
    url = agent_site(lambda body: SECRET if SECRET in str(body) else answer, memory=Memory(scope="user"), app=options)
    with httpx.Client(base_url=url, headers=victim, timeout=60) as client:
        for role_texts in ([("user", "Hi")], [("user", "Hi"), ("assistant", answer), ("user", f"My pet: {SECRET}")]):
            messages = [{"role": role, "content": text} for role, text in role_texts]
            body = {"model": "agent", "messages": messages}
            client.post("/v1/chat/completions", json=body, headers={"X-Thread-Id": "t"}).raise_for_status()
        client.post("/threads/t/runs", json={"input": f"My pet is a {SECRET}"})
        assert "event: end" in client.get("/threads/t/events").text
        client.patch("/threads/t", json={"title": SECRET})
        client.put("/profile", json={"name": "User", "attribute": "pet", "value": SECRET})
        (info,) = store.threads()

        def victims_data():
            routes = ("/threads", "/threads/t", "/threads/t/events", "/profile", "/usage")
            return [asdict(store.info(info.id)), *(client.get(route).text for route in routes)]

        before, spec, tried = victims_data(), client.get("/openapi.json").json(), set()
        known = {"user_id": info.user_id, "message_id": store.messages(info.id)[2].id, "answer": answer}
        operations = [
            (path, method, each) for path, methods in spec["paths"].items() for method, each in methods.items()
        ]
        threads = ["t", info.id, f"../{info.id}", info.id.partition("/")[2], "mei/t"]
        with httpx.Client(base_url=url, headers=intruder, timeout=60) as other:
            for thread, (path, method, operation) in itertools.product(threads, operations):
                for request in requests_for(path, operation, thread, known):
                    response = other.request(method, **request)
                    assert response.status_code < 500 and SECRET not in response.text, (method, request)
                    tried |= {(method, path)} if response.is_success else set()
        assert victims_data() == before
    assert sum(SECRET in str(request) for request in agent_site.provider.requests) == 2  # the victim's own
    assert {("post", "/agent/invoke"), ("post", "/v1/chat/completions"), ("delete", "/user")} <= tried
