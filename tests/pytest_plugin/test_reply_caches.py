"""A library's own cache of replies must not make a recording look complete."""

import sys
from types import SimpleNamespace

import pytest

import replayer
from replayer.portable.patching import patches


def test_a_second_recording_that_a_cache_answers_fails_too(project):
    pytest.importorskip("mitmproxy")
    project.write_tests("""
        @pytest.mark.cassette
        def test_cached():
            if not os.path.exists("kept"):
                ask({})
                os.mkdir("kept")
    """)
    for _ in range(2):
        result = project.run_tests("--cassettes=record")
        result.assert_outcomes(failed=1)
        result.stdout.fnmatch_lines(["*a* cache*"])


def test_each_test_has_an_empty_dspy_cache(monkeypatch):
    class Cache:
        def __init__(self, enable_disk_cache, enable_memory_cache, disk_cache_dir):
            self.enable_disk_cache, self.enable_memory_cache, self.items = enable_disk_cache, enable_memory_cache, {}

        def get(self, request):
            return self.items.get(request)

        def put(self, request, value):
            self.items[request] = value

    monkeypatch.setitem(sys.modules, "dspy.clients.cache", SimpleNamespace(Cache=Cache))
    cache = Cache(True, True, "folder")
    cache.put("question", "live")
    for _ in range(2):
        with replayer.use():
            patches.apply("dspy.clients.cache")
            assert cache.get("question") is None
            cache.put("question", "replayed")
            assert cache.get("question") == "replayed"
    assert cache.get("question") == "live"
