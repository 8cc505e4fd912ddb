"""A gRPC service whose message types are built here, and its server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_FIELD = descriptor_pb2.FieldDescriptorProto
_FIELDS = {"text": _FIELD.TYPE_STRING, "max_words": _FIELD.TYPE_INT32, "blob": _FIELD.TYPE_BYTES}
_pool = descriptor_pool.DescriptorPool()
_pool.Add(
    descriptor_pb2.FileDescriptorProto(
        name="talk.proto",
        package="talk",
        syntax="proto3",
        message_type=[
            {
                "name": "Note",
                "field": [
                    *({"name": name, "number": n, "type": kind} for n, (name, kind) in enumerate(_FIELDS.items(), 1)),
                    {"name": "parts", "number": 4, "type_name": ".talk.Note", "label": _FIELD.LABEL_REPEATED},
                ],
            }
        ],
    )
)
Note = message_factory.GetMessageClass(_pool.FindMessageTypeByName("talk.Note"))
KINDS = {"Ask": "unary_unary", "Spell": "unary_stream", "Join": "stream_unary", "Chat": "stream_stream"}


def stub(channel, *, typed=True):
    coding = (Note.SerializeToString, Note.FromString) if typed else ()
    return SimpleNamespace(
        **{name: getattr(channel, kind)(f"/talk.Talk/{name}", *coding) for name, kind in KINDS.items()}
    )


class Server:
    """A note's text can ask it to fail or to hang."""

    def __init__(self, credentials=None):
        self.calls = []
        handlers = {
            name: getattr(grpc, f"{kind}_rpc_method_handler")(
                getattr(self, name.lower()), Note.FromString, Note.SerializeToString
            )
            for name, kind in KINDS.items()
        }
        self._server = grpc.server(
            ThreadPoolExecutor(16), [grpc.method_handlers_generic_handler("talk.Talk", handlers)]
        )
        self.port = self._server.add_insecure_port("127.0.0.1:0")
        self.tls_port = credentials and self._server.add_secure_port("127.0.0.1:0", credentials)
        self._server.start()

    def close(self):
        self._server.stop(0).wait()

    def ask(self, note, context):
        self._begin(context)
        self._obey(note, context)
        context.send_initial_metadata([("first", "1")])
        context.set_trailing_metadata([("last", "2"), ("last-bin", b"\0\xff")])
        return Note(text=note.text.upper(), blob=note.blob, parts=note.parts)

    def spell(self, note, context):
        self._begin(context)
        for word in note.text.split():
            self._obey(Note(text=word), context)
            yield Note(text=word)

    def join(self, notes, context):
        self._begin(context)
        return Note(text="+".join(note.text for note in notes))

    def chat(self, notes, context):
        self._begin(context)
        if "greet" in dict(context.invocation_metadata()):
            yield Note(text="hello")
        for note in notes:
            self._obey(note, context)
            yield Note(text=note.text.upper())
        context.set_trailing_metadata([("last", "2")])
        yield Note(text="bye")

    def _begin(self, context):
        self.calls.append(dict(context.invocation_metadata()))

    def _obey(self, note, context):
        if note.text == "fail":
            context.set_trailing_metadata([("why", "asked")])
            context.abort(grpc.StatusCode.NOT_FOUND, "no such thing: Zürich")
        if note.text == "refuse":
            quote = f"bad {self.calls[-1]['authorization']}"
            details = Note(max_words=16, parts=[Note(text=quote), Note(text="after")])
            context.set_trailing_metadata([("grpc-status-details-bin", details.SerializeToString())])
            context.abort(grpc.StatusCode.UNAUTHENTICATED, quote)
        if note.text == "hang":
            ended = threading.Event()
            context.add_callback(ended.set)
            ended.wait(10)
