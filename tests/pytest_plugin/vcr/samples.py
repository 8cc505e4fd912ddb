import json


def call(reply, body=None, uri="https://llm.test/echo"):
    kind = "content-type"
    request = {"method": "POST", "uri": uri, "headers": {kind: ["application/json"]}, "body": json.dumps(body or {})}
    headers = {kind: ["application/json"], "Set-Cookie": ["flavour=lemon"]}
    status = {"code": 200, "message": "OK"}
    return {
        "request": request,
        "response": {"status": status, "headers": headers, "body": {"string": json.dumps(reply)}},
    }
