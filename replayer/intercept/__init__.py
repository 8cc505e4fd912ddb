"""Steering the clients of this process, and of its children, to a playback or to the recorder."""
