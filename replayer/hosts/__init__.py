"""What becomes of traffic to an address. Every way in asks here: this process, its children and the recorder."""
