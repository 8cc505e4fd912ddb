"""Each row of the table of hooks has its target, and can't be told from it while no marked test is running."""

import asyncio
import inspect
import warnings
from functools import reduce
from importlib import import_module
from types import SimpleNamespace

import pytest

from replayer.intercept.guard import guard
from replayer.portable import hooks, patching

ROWS = dict.fromkeys([*hooks.IN_THE_TESTS, *hooks.IN_CHILDREN, *hooks.FOR_VCR_SUITES])
each_target = pytest.mark.parametrize(
    ("hook", "module", "attribute"),
    [
        pytest.param(hook, module, attribute, id=f"{module}.{attribute}")
        for hook in ROWS
        if hook.applies
        for module in hook.modules.split()
        for attribute in hook.attributes.split()
    ],
)


class Untouchable:
    """A test double that fails if it is read in any way."""

    def _refuse(self, *args):
        raise AssertionError("a hook has read an argument or a result")

    __getattribute__ = __setattr__ = __bool__ = __iter__ = __str__ = __eq__ = __hash__ = __getitem__ = _refuse


def target_of(module, attribute):
    pytest.importorskip(module.partition(".")[0])
    return inspect.unwrap(
        reduce(getattr, attribute.split("."), import_module(module)), stop=lambda found: not is_hook(found)
    )


def is_hook(function):
    return hasattr(function, "_replayer_hook")


def installed(hook, function, monkeypatch):
    """What the installer makes of `function` for this row."""
    module = SimpleNamespace(target=function)
    monkeypatch.setitem(patching.sys.modules, "hooked", module)
    monkeypatch.setattr(patching.sys, "meta_path", list(patching.sys.meta_path))
    patching.Patches().add([hook._replace(modules="hooked", attributes="target")])
    assert is_hook(module.target)
    return module.target


def signature_of(function):
    try:
        return inspect.signature(function)
    except ValueError:  # Some functions written in C have none.
        return None


@each_target
def test_the_target_exists_and_keeps_its_signature(hook, module, attribute, monkeypatch):
    target = target_of(module, attribute)
    hooked = installed(hook, target, monkeypatch)
    for aspect in (signature_of, inspect.iscoroutinefunction, inspect.getdoc, lambda function: function.__name__):
        assert aspect(hooked) == aspect(target)


@each_target
def test_arguments_results_errors_and_warnings_pass_as_they_came(hook, module, attribute, monkeypatch):
    target, result, error, calls = target_of(module, attribute), Untouchable(), OSError(), []

    def plain(*args, **kwargs):
        calls.append((list(map(id, args)), {name: id(value) for name, value in kwargs.items()}))
        if "fails" in kwargs:
            raise error
        warnings.warn("the caller's", stacklevel=2)
        return result

    async def coroutine(*args, **kwargs):
        with warnings.catch_warnings(action="ignore"):
            plain(*args, **kwargs)
        warnings.warn("the caller's", stacklevel=2)
        return result

    is_async = inspect.iscoroutinefunction(target)
    hooked = installed(hook, coroutine if is_async else plain, monkeypatch)
    signature = signature_of(target)
    names = list(signature.parameters) if signature else ["first", "second"]
    doubles = {name: Untouchable() for name in names}
    guard()

    async def call(count):
        args, kwargs = list(doubles.values())[:count], dict(list(doubles.items())[count:])
        with pytest.warns(UserWarning) as caught:
            assert (await hooked(*args, **kwargs) if is_async else hooked(*args, **kwargs)) is result
        assert [warning.filename for warning in caught] == [__file__]
        assert calls.pop() == (list(map(id, args)), {name: id(value) for name, value in kwargs.items()})
        with pytest.raises(OSError) as raised:
            await hooked(*args, fails=True) if is_async else hooked(*args, fails=True)
        assert raised.value is error

    # By keyword, and by position.
    for count in (1, len(names)):
        asyncio.run(call(count))
