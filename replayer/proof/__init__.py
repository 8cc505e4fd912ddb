"""The proof: a recording counts only once its tests have passed on it in another process. It knows no runner."""
