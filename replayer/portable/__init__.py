"""The hooks that run both in the tests' process and in its Python children.

A child may be any Python from 3.8 on, without Replayer installed. So these files import only the standard library and
each other, and they hold no rules: a `Director` decides.
"""
