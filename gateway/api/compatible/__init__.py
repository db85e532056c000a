"""Other products' protocols, served by the same pipeline, roles and log as the REST API."""

from litestar import Router

from gateway.api.compatible import dify, mcp, openai, passages

router = Router(
    "/",
    route_handlers=[
        openai.search_vector_store,
        mcp.call_mcp,
        dify.retrieve_for_dify,
        passages.read_passage,
    ],
    tags=["Compatible interfaces"],
)
