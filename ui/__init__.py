"""The parts of the UI that know no screen in particular.

page    a screen of lines, with a footer that can ask a question
runs    the runs that the UI has started, and what it knows of them
"""
