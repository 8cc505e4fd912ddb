"""Record, replay and verify LLM traffic."""
