class ReplayerError extends Error {
  name = "ReplayerError";
}

module.exports = { ReplayerError };
