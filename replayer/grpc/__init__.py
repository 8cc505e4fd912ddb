"""gRPC calls, whose messages are JSON from the gate on. cassette/grpc.py has what the format says of them."""
