"""Small recordings in other tools' formats."""

import json

import yaml

from replayer.store.files import parse

URL = "https://api.example.com/v1/chat"


def vcr_item(request=None, response=None):
    return {
        "request": {"method": "POST", "uri": URL, "headers": {}, "body": '{"q":1}'} | (request or {}),
        "response": {"status": {"code": 200, "message": "OK"}, "headers": {}, "body": {"string": "ok"}}
        | (response or {}),
    }


def vcr_file(*items):
    return yaml.dump({"interactions": list(items), "version": 1}).encode()


def read_vcr(request=None, response=None):
    return parse(vcr_file(vcr_item(request, response)), "a.yaml")


def har_entry(request=None, response=None, **fields):
    return {
        "startedDateTime": "2026-01-02T04:04:05.678+01:00",
        "request": {"method": "GET", "url": URL, "headers": []} | (request or {}),
        "response": {"status": 200, "headers": [], "content": {"text": "ok"}} | (response or {}),
    } | fields


def har_file(*entries):
    return json.dumps({"log": {"version": "1.2", "entries": list(entries)}}, indent=1).encode()


def pairs(headers):
    return [{"name": name, "value": value} for name, value in headers.items()]


def capture(body, **headers):
    return {"harness": "agent", "capturedAtMs": 1767323045000, "headers": headers, "body": body}
