"""The parts of the HTML report: its rows, and the files that it is made from."""
