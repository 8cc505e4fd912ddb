"""The common clients. Each posts JSON bodies and reads the replies, for real or through a transport that does nothing.

The module is imported by the tests that `benchmarks.per_client` runs, so it must not import Replayer.
"""

import asyncio
import io
import json
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import boto3
import httpx2
import requests
from botocore.awsrequest import AWSResponse

CHAT = "https://api.openai.com/v1/chat/completions"
MODEL = "https://bedrock-runtime.us-east-1.amazonaws.com/model/any/invoke"
HEADERS = {"content-type": "application/json", "authorization": "Bearer test-key"}
REPLY_HEADERS = {"content-type": "application/json"}

# Given a request's body, the reply's. None is a real client.
Idle = Callable[[bytes], bytes] | None


def by_httpx2(idle: Idle):
    def answer(request):
        return httpx2.Response(200, headers=REPLY_HEADERS, stream=httpx2.ByteStream(idle(request.content)))

    client = httpx2.Client(transport=httpx2.MockTransport(answer) if idle else None)
    return lambda bodies: [client.post(CHAT, content=body, headers=HEADERS).content for body in bodies]


def by_requests(idle: Idle):
    class DoNothing(requests.adapters.BaseAdapter):
        def send(self, request, **options):
            reply = requests.Response()
            reply.status_code, reply.raw, reply.request = 200, io.BytesIO(idle(request.body)), request
            reply.headers.update(REPLY_HEADERS)
            return reply

    session = requests.Session()
    if idle:
        session.mount("https://", DoNothing())
    return lambda bodies: [session.post(CHAT, data=body, headers=HEADERS).content for body in bodies]


def by_boto3(idle: Idle):
    def answer(request, **details):
        return AWSResponse(request.url, 200, REPLY_HEADERS, io.BytesIO(idle(request.body)))

    client = boto3.client("bedrock-runtime", "us-east-1", aws_access_key_id="test", aws_secret_access_key="test-key")
    if idle:
        client.meta.events.register("before-send", answer)
    return lambda bodies: [
        client.invoke_model(modelId="any", body=body, contentType="application/json")["body"].read() for body in bodies
    ]


def by_aiohttp(idle: Idle, *, is_new_each_time=False):
    async def answer(request, send):
        reply = aiohttp.ClientResponse(
            request.method,
            request.url,
            writer=None,
            continue100=None,
            timer=None,
            request_info=request.request_info,
            traces=[],
            loop=loop,
            session=None,
            stream_writer=SimpleNamespace(output_size=0),
        )
        reply.status, reply._headers, reply._body = 200, REPLY_HEADERS, idle(await request.body.as_bytes())
        return reply

    async def start():
        return aiohttp.ClientSession(middlewares=[answer] if idle else [])

    async def post(bodies, session):
        return [await (await session.post(CHAT, data=body, headers=HEADERS)).read() for body in bodies]

    async def post_afresh(bodies):
        async with await start() as session:
            return await post(bodies, session)

    loop = asyncio.new_event_loop()
    if is_new_each_time:
        return lambda bodies: loop.run_until_complete(post_afresh(bodies))
    session = loop.run_until_complete(start())
    return lambda bodies: loop.run_until_complete(post(bodies, session))


CLIENTS = {"httpx2": by_httpx2, "requests": by_requests, "boto3": by_boto3, "aiohttp": by_aiohttp}


def read_calls(path: Path) -> dict[bytes, bytes]:
    """Each request's body, with its reply's."""
    return {request.encode(): reply.encode() for request, reply in json.loads(path.read_text("utf-8"))}
