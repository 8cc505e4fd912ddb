"""Made format2. Run from a checkout of its release: `PYTHONPATH=. python record2.py DESTINATION`."""

import asyncio
import base64
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from aiohttp import web

from replayer import Reply, Request, ToolCall
from replayer.protocols.build import build_response
from tests.provider import Provider

FIXED = {
    "/file.txt": ("text/plain", b'{ "a": 1}'),
    "/upload": ("application/json", b'{\n  "bytes": 1\n}\n'),
    "/sse": (
        "text/event-stream",
        b': hello\r\n\r\nid: 7\r\ndata:{"a":1}\r\n\r\ndata: x\r\ndata: y\r\n\r\ndata: [DONE]',
    ),
    "/ndjson": ("application/x-ndjson", b'{"n":1}\n{"n":2}\n'),
    "/array:streamGenerateContent": ("application/json", b'[{\n  "n": 1\n}\n,\r\n{\n  "n": 2\n}\n]'),
}
KEYS = "OPENAI_API_KEY AZURE_OPENAI_API_KEY ANTHROPIC_API_KEY AWS_SECRET_ACCESS_KEY ACME_TOKEN"
ACCOUNT = {
    "WHOSE_NAME": "recorder",
    "WHOSE_NUMBER": "583920174655",
    "OPENAI_ORG_ID": "org-" + "Zq8Xw3Lm" * 3,
    "OPENAI_PROJECT_ID": "proj_" + "Kd7Pv2Rt" * 3,
    "GOOGLE_CLOUD_PROJECT": "recorder-project-4711",
    "GOOGLE_CLOUD_LOCATION": "europe-west4",
    "AWS_DEFAULT_REGION": "eu-central-1",
    "AWS_ACCESS_KEY_ID": "AKIA" + "ZQ8XW3PLMN4RT7YB",
}


class OddProvider(Provider):
    async def _answer(self, incoming):
        path, body = incoming.path, await incoming.read()
        if path in FIXED:
            return web.Response(content_type=FIXED[path][0], body=FIXED[path][1])
        if path == "/mirror":
            return web.Response(content_type=incoming.content_type, body=body)
        if path == "/made":
            ids = {"id": "file-Ab3" + secrets.token_hex(10), "job_id": str(uuid.uuid4()), "call_id": "FI5qQGzDE"}
            now = int(time.time())
            return web.json_response(ids | {"batch_id": uuid.uuid4().hex, "created": now, "expires_at": now + 3600})
        if path in ("/cut", "/endless"):
            reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
            await reply.prepare(incoming)
            await reply.write(b'data: {"n":1}\n\n')
            await asyncio.sleep(0.2 if path == "/cut" else 30)
            incoming.transport.abort()
            return reply
        if b'"tools"' in body and b"tool_result" not in body:
            signature = base64.b64encode(secrets.token_bytes(90)).decode()
            call = ToolCall("weather", {"city": "Bern"}, "toolu_01Qx" + secrets.token_hex(10))
            said = Reply(reasoning="Hm", signature=signature, tool_calls=[call])
            reply = build_response(said, Request("POST", str(incoming.url), {}, body))
            return web.Response(body=reply.body, headers=reply.headers)
        return await super()._answer(incoming)


def main(destination, top):
    project = top / "project"
    project.mkdir()
    shutil.copy(Path(__file__).with_name("suite2.py"), project / "test_suite.py")
    (project / "pyproject.toml").write_text("[tool.replayer]\n")
    user = {name: secrets.token_urlsafe(24) for name in ("client_id", "client_secret", "refresh_token")}
    (top / "google.json").write_text(json.dumps(user | {"type": "authorized_user"}))
    environ = {"PATH": os.environ["PATH"], "HOME": str(top / "home"), "AWS_EC2_METADATA_DISABLED": "true"}
    environ |= OddProvider(top).environ | ACCOUNT | {name: secrets.token_urlsafe(24) for name in KEYS.split()}
    environ |= {"GOOGLE_APPLICATION_CREDENTIALS": str(top / "google.json"), "NO_GCE_CHECK": "true"}

    def run(*words, code=0, **more):
        assert subprocess.run([sys.executable, "-m", *words], cwd=project, env=environ | more).returncode == code

    run("pytest", "-q", "--cassettes=record", "-k", "not draft and not trimmed", BEFORE_ACCEPTING="Rain?")
    run("pytest", "-q", "--cassettes=accept", "-k", "unverified")
    run("pytest", "-q", "--cassettes=record", "-k", "draft", code=1, FAIL_AFTER_CALLING="1")
    call = "import test_suite; test_suite.test_trimmed()"
    path = "cassettes/test_suite/test_trimmed.json"
    run("replayer", "record", path, "--trim", "20", "--", sys.executable, "-c", call)
    shutil.copytree(project / "cassettes" / "test_suite", destination)
    # Git ignores a folder of drafts.
    (destination / ".drafts" / ".gitignore").unlink()
    (destination / ".drafts").rename(destination / "drafts")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
