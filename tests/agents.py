"""What the tests of agents share: a model's calls in either protocol, and a scripted model."""

import json

from endpoint import chat


def native(*calls, content=None, **more):
    """A reply that makes (name, arguments) calls. Arguments that are text are sent as they are."""
    listed = [
        {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": _text(arguments)}}
        for n, (name, arguments) in enumerate(calls)
    ]
    return chat(content, "tool_calls", tool_calls=listed, **more)


def tagged(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {_text(arguments)}}}\n</tool_call>'


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def question(request):
    return next(message["content"] for message in request.body["messages"] if message["role"] == "user")


def turn(request):
    """How many turns the model has had."""
    return sum(message["role"] == "assistant" for message in request.body["messages"])


def scripted(scripts):
    """A model that gives each question its listed replies in turn."""
    return lambda request: scripts[question(request)][turn(request)]


def rows_for(questions, ideal="yes"):
    return [{"id": name, "input": name, "ideal": ideal} for name in questions]


def by_id(project, summary):
    return {row["id"]: row for row in project.rows(summary)}


def searching(web, more=""):
    """The text of a spec whose agent has only the search tool."""
    return f"template: match\nagent:\n  tools: [search: {{url: '{web.url}'}}]\n{more}"
