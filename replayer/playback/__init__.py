"""Which recording or script answers a request, how the reply is delivered, and the verdict. No I/O happens here."""
