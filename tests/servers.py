"""What vLLM, SGLang, llama.cpp and Ollama say of their weights, and a server that says it."""

from aiohttp import web
from endpoint import Endpoint


def vllm(path, name="m"):
    return {"/v1/models": {"data": [{"id": name, "root": path, "owned_by": "vllm"}]}}


def sglang(path, version="default"):
    listed = {"data": [{"id": "m", "root": "m", "owned_by": "sglang"}]}
    return {"/v1/models": listed, "/model_info": {"model_path": path, "weight_version": version}}


def llama_cpp(path, size=7):
    return {"/v1/models": {"data": [{"id": "m.gguf", "meta": {"size": size}}]}, "/props": {"model_path": path}}


def ollama(digest):
    tags = [{"name": "other:latest", "digest": "0"}, {"name": "m:latest", "digest": digest}]
    return {"/v1/models": {"data": [{"id": tag["name"]} for tag in tags]}, "/api/tags": {"models": tags}}


class Server(Endpoint):
    """`pages` are what it says of itself, by path."""

    def __init__(self, reply, pages):
        super().__init__(reply)
        self.pages = pages

    def add_routes(self, router):
        async def page(http):
            return web.json_response(self.pages[http.path]) if http.path in self.pages else web.Response(status=404)

        super().add_routes(router)
        router.add_get("/{path:.*}", page)
