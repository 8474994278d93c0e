"""The parts of the summary: word accuracy, its baseline, and the advice."""
